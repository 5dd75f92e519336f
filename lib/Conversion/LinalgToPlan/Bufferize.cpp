//===- Bufferize.cpp - Put the host function on buffers -------------------===//
//
// The runtime copies inputs into its arena and outputs out of it. So arguments
// may be overwritten, and a result may be any buffer at all.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::qopt;

static MemRefType getBufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

static Value toBuffer(OpBuilder &builder, Value tensor) {
  return bufferization::ToBufferOp::create(builder, tensor.getLoc(),
                                           getBufferType(tensor.getType()),
                                           tensor, /*read_only=*/true);
}

static void replaceByBuffer(OpBuilder &builder, Value tensor, Value buffer) {
  tensor.replaceAllUsesWith(bufferization::ToTensorOp::create(
      builder, tensor.getLoc(), tensor.getType(), buffer, /*restrict=*/true,
      /*writable=*/true));
}

static void bufferizeCall(OpBuilder &builder, func::CallOp call) {
  SmallVector<Value> inputs, outputs;
  for (Value operand : call.getOperands())
    inputs.push_back(toBuffer(builder, operand));
  for (Type type : call.getResultTypes())
    outputs.push_back(
        memref::AllocOp::create(builder, call.getLoc(), getBufferType(type)));
  plan::DelegateOp::create(builder, call.getLoc(), call.getCalleeAttr(), inputs,
                           outputs);
  for (auto [result, output] : llvm::zip(call.getResults(), outputs))
    replaceByBuffer(builder, result, output);
  call.erase();
}

/// Puts the signature, the calls and the other steps on contiguous buffers,
/// and leaves the ops between them to one-shot bufferization.
static void bufferizeBoundaries(func::FuncOp host) {
  Block &body = host.front();
  auto builder = OpBuilder::atBlockBegin(&body);
  unsigned numArguments = body.getNumArguments();
  for (unsigned i = 0; i < numArguments; ++i) {
    Value tensor = body.getArgument(i);
    replaceByBuffer(
        builder, tensor,
        body.addArgument(getBufferType(tensor.getType()), tensor.getLoc()));
  }
  body.eraseArguments(0, numArguments);

  for (Operation &op : llvm::make_early_inc_range(body)) {
    builder.setInsertionPoint(&op);
    if (auto call = dyn_cast<func::CallOp>(op)) {
      bufferizeCall(builder, call);
    } else if (auto observe = dyn_cast<quant_pattern::ObserveOp>(op)) {
      plan::ObserveOp::create(builder, op.getLoc(), observe.getObserverAttr(),
                              observe.getRateAttr(),
                              toBuffer(builder, observe.getInput()));
      observe.erase();
    } else if (auto check = dyn_cast<nn::CheckIndicesOp>(op)) {
      plan::CheckIndicesOp::create(builder, op.getLoc(), check.getLayerAttr(),
                                   toBuffer(builder, check.getInput()),
                                   check.getMinAttr(), check.getMaxAttr());
      check.erase();
    } else if (isa<func::ReturnOp>(op)) {
      for (OpOperand &use : op.getOpOperands())
        use.set(toBuffer(builder, use.get()));
      host.setType(builder.getFunctionType(body.getArgumentTypes(),
                                           op.getOperandTypes()));
    }
  }
}

/// `memref.copy` would call MLIR's runtime library for a strided buffer.
static LogicalResult copyInLoops(memref::CopyOp op, PatternRewriter &rewriter) {
  linalg::CopyOp::create(rewriter, op.getLoc(), op.getSource(), op.getTarget());
  rewriter.eraseOp(op);
  return success();
}

LogicalResult plan::bufferize(func::FuncOp host) {
  bufferizeBoundaries(host);

  bufferization::OneShotBufferizationOptions options;

  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotBufferize(host, options, state)))
    return failure();

  // What is left are pairs of casts, and copies of a buffer onto itself.
  RewritePatternSet patterns(host.getContext());
  bufferization::ToBufferOp::getCanonicalizationPatterns(patterns,
                                                         host.getContext());
  linalg::CopyOp::getCanonicalizationPatterns(patterns, host.getContext());
  patterns.add(copyInLoops);
  return applyPatternsGreedily(host, std::move(patterns));
}
