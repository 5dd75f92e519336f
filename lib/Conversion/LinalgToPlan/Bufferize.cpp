//===- Bufferize.cpp - Put the host function on buffers -------------------===//
//
// The runtime copies inputs and outputs where it must. So arguments may be
// overwritten, and a result may be any buffer at all.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/Buffers.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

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

static Value toTensor(OpBuilder &builder, Type type, Value buffer) {
  return bufferization::ToTensorOp::create(
      builder, buffer.getLoc(), type, buffer,
      /*restrict=*/true, /*writable=*/true);
}

static void replaceByBuffer(OpBuilder &builder, Value tensor, Value buffer) {
  tensor.replaceAllUsesWith(toTensor(builder, tensor.getType(), buffer));
}

/// The buffer that takes the place of each `ml_program.global`, in all entries.
using Globals = llvm::MapVector<Operation *, memref::GlobalOp>;

namespace {
/// Puts the signature, the state and the steps on contiguous buffers, and
/// leaves the ops between them to one-shot bufferization.
class Boundaries {
public:
  Boundaries(func::FuncOp host, const SymbolTable &symbols, Globals &globals)
      : host(host), symbols(symbols), globals(globals),
        b(host.getLoc(), host.getContext()) {}

  LogicalResult bufferize();
  void commitState();

private:
  LogicalResult rewrite(func::CallOp call);
  LogicalResult rewrite(nn::AttentionOp op);
  LogicalResult rewrite(nn::ConvOp op);
  LogicalResult rewrite(nn::CheckIndicesOp op);
  LogicalResult rewrite(nn::CheckRangeOp op);
  LogicalResult rewrite(nn::SetSizeOp op);
  LogicalResult rewrite(quant_pattern::ObserveOp op);
  LogicalResult rewrite(ml_program::GlobalLoadOp op);
  LogicalResult rewrite(ml_program::GlobalStoreOp op);
  LogicalResult enterState(ml_program::GlobalOp global);
  Value createCopy(Value from, Value to);

  func::FuncOp host;
  const SymbolTable &symbols;
  Globals &globals;
  ImplicitLocOpBuilder b;
  /// The latest tensor of each global. It is stored when the run ends.
  llvm::MapVector<Operation *, Value> state;
  SmallVector<memref::GlobalOp> buffers;
};
} // namespace

LogicalResult Boundaries::rewrite(func::CallOp call) {
  SmallVector<Value> inputs, outputs;
  for (Value operand : call.getOperands())
    inputs.push_back(toBuffer(b, operand));
  for (Type type :
       symbols.lookup<func::FuncOp>(call.getCallee()).getResultTypes()) {
    SmallVector<Value> dynamic;
    for (Size size : getSizes(type))
      if (!size.isStatic())
        dynamic.push_back(nn::createSize(b, b.getLoc(), size));
    outputs.push_back(memref::AllocOp::create(b, getBufferType(type), dynamic));
  }
  plan::DelegateOp::create(b, call.getCalleeAttr(), inputs, outputs);
  for (auto [result, output] : llvm::zip(call.getResults(), outputs))
    replaceByBuffer(b, result, output);
  return success();
}

LogicalResult Boundaries::rewrite(nn::AttentionOp op) {
  Value query = toBuffer(b, op.getQuery()), key = toBuffer(b, op.getKey());
  Value value = toBuffer(b, op.getValue());
  Value mask = op.getMask() ? toBuffer(b, op.getMask()) : nullptr;
  SmallVector<Value> dynamic;
  for (auto [dim, logical] : llvm::enumerate(op.getOrder(3)))
    if (op.getType().isDynamicDim(dim))
      dynamic.push_back(memref::DimOp::create(b, dim == 3 ? value : query,
                                              op.getOrder(0)[logical]));
  Value output =
      memref::AllocOp::create(b, getBufferType(op.getType()), dynamic);
  plan::AttentionOp::create(b, query, key, value, output, mask, op.getScale(),
                            op.getCausal(), op.getTokensFirst(),
                            op.getNanIfBlind());
  replaceByBuffer(b, op, output);
  return success();
}

LogicalResult Boundaries::rewrite(nn::ConvOp op) {
  Value input = toBuffer(b, op.getInput()),
        weight = toBuffer(b, op.getWeight());
  Value bias = op.getBias() ? toBuffer(b, op.getBias()) : nullptr;
  SmallVector<Value> dynamic;
  if (op.getType().isDynamicDim(0))
    dynamic.push_back(memref::DimOp::create(b, input, 0));
  for (auto [axis, window] : llvm::enumerate(op.getWindows())) {
    if (!op.getType().isDynamicDim(2 + axis))
      continue;
    AffineExpr slack = b.getAffineDimExpr(0) + window.padBegin + window.padEnd -
                       window.getExtent();
    dynamic.push_back(affine::AffineApplyOp::create(
        b, AffineMap::get(1, 0, slack.floorDiv(window.stride) + 1),
        ValueRange{memref::DimOp::create(b, input, 2 + axis)}));
  }
  Value output =
      memref::AllocOp::create(b, getBufferType(op.getType()), dynamic);
  plan::ConvOp::create(b, input, weight, output, bias, op.getStrides(),
                       op.getDilations(), op.getPadBegin(), op.getPadEnd(),
                       op.getGroups());
  replaceByBuffer(b, op, output);
  return success();
}

LogicalResult Boundaries::rewrite(nn::CheckIndicesOp op) {
  plan::CheckIndicesOp::create(b, op.getLayer(), toBuffer(b, op.getInput()),
                               op.getSize(), op.getWraps());
  return success();
}

LogicalResult Boundaries::rewrite(nn::CheckRangeOp op) {
  plan::CheckRangeOp::create(b, op.getLayerAttr(), toBuffer(b, op.getInput()),
                             op.getMinAttr(), op.getMaxAttr(),
                             op.getMessageAttr());
  return success();
}

LogicalResult Boundaries::rewrite(nn::SetSizeOp op) {
  plan::SetSizeOp::create(b, op.getSymbol(), toBuffer(b, op.getInput()));
  return success();
}

LogicalResult Boundaries::rewrite(quant_pattern::ObserveOp op) {
  plan::ObserveOp::create(b, op.getObserverAttr(), op.getRateAttr(),
                          op.getAxisAttr(), op.getIsOptionalAttr(),
                          toBuffer(b, op.getInput()));
  return success();
}

LogicalResult Boundaries::enterState(ml_program::GlobalOp global) {
  if (state.contains(global))
    return success();
  auto initial = dyn_cast_if_present<ElementsAttr>(global.getValueAttr());
  if (!initial || !isa<RankedTensorType>(global.getType()) ||
      initial.getType() != global.getType())
    return emitError(global.getLoc())
           << "state '" << global.getName()
           << "' must be a tensor with an initial value";
  OpBuilder outside(global);
  MemRefType type = getBufferType(global.getType());
  memref::GlobalOp &buffer = globals[global];
  if (!buffer)
    buffer = memref::GlobalOp::create(
        outside, global.getLoc(), global.getName(), b.getStringAttr("private"),
        type, initial, /*constant=*/false, /*alignment=*/nullptr);
  buffers.push_back(buffer);
  state[global] =
      toTensor(b, global.getType(),
               memref::GetGlobalOp::create(b, type, global.getName()));
  return success();
}

LogicalResult Boundaries::rewrite(ml_program::GlobalLoadOp op) {
  auto global =
      symbols.lookup<ml_program::GlobalOp>(op.getGlobal().getRootReference());
  if (failed(enterState(global)))
    return failure();
  op.replaceAllUsesWith(state[global]);
  return success();
}

LogicalResult Boundaries::rewrite(ml_program::GlobalStoreOp op) {
  auto global =
      symbols.lookup<ml_program::GlobalOp>(op.getGlobal().getRootReference());
  if (failed(enterState(global)))
    return failure();
  state[global] = op.getValue();
  return success();
}

LogicalResult Boundaries::bufferize() {
  Block &body = host.front();
  b.setInsertionPointToStart(&body);
  unsigned numArguments = body.getNumArguments();
  for (unsigned i = 0; i < numArguments; ++i) {
    Value tensor = body.getArgument(i);
    replaceByBuffer(
        b, tensor,
        body.addArgument(getBufferType(tensor.getType()), tensor.getLoc()));
  }
  body.eraseArguments(0, numArguments);

  SmallVector<Operation *> ops;
  host.walk([&](Operation *op) {
    if (plan::isStep(op) || (op->getBlock() == &body && !isa<nn::ConvOp>(op)))
      ops.push_back(op);
  });
  for (Operation &op : llvm::make_pointee_range(ops)) {
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    LogicalResult result =
        TypeSwitch<Operation *, LogicalResult>(&op)
            .Case<func::CallOp, nn::AttentionOp, nn::CheckIndicesOp,
                  nn::CheckRangeOp, nn::ConvOp, nn::SetSizeOp,
                  quant_pattern::ObserveOp, ml_program::GlobalLoadOp,
                  ml_program::GlobalStoreOp>([&](auto step) {
              if (failed(rewrite(step)))
                return failure();
              step.erase();
              return success();
            })
            .Default(success());
    if (failed(result))
      return failure();
  }

  // Until `commitState`, the new state is returned after the results.
  Operation *end = body.getTerminator();
  for (Value latest : llvm::make_second_range(state))
    end->insertOperands(end->getNumOperands(), latest);
  b.setInsertionPoint(end);
  for (OpOperand &use : end->getOpOperands())
    use.set(toBuffer(b, use.get()));
  host.setType(
      b.getFunctionType(body.getArgumentTypes(),
                        end->getOperands().drop_back(state.size()).getTypes()));
  return success();
}

/// Without `to`, copies into a new buffer.
Value Boundaries::createCopy(Value from, Value to) {
  if (!to)
    to = memref::AllocOp::create(
        b, memref::getMixedSizes(b, b.getLoc(), from),
        cast<MemRefType>(from.getType()).getElementType());
  linalg::CopyOp::create(b, from, to);
  return to;
}

/// Copies the state that was not updated in place.
void Boundaries::commitState() {
  Operation *end = host.front().getTerminator();
  b.setInsertionPoint(end);
  auto getName = [](Value memref) {
    auto global = memref.getDefiningOp<memref::GetGlobalOp>();
    return global ? global.getName() : StringRef();
  };
  MutableArrayRef<OpOperand> latest =
      end->getOpOperands().take_back(buffers.size());
  DenseSet<StringRef> overwritten;
  for (auto [buffer, use] : llvm::zip(buffers, latest))
    if (getName(use.get()) != buffer.getName())
      overwritten.insert(buffer.getName());

  for (OpOperand &use : end->getOpOperands())
    if (overwritten.contains(getName(plan::getWholeBuffer(use.get()))))
      use.set(createCopy(use.get(), nullptr));
  // Kernels take two values for two buffers, so a global must have only one.
  DenseMap<StringRef, Value> loaded;
  for (auto load : host.getOps<memref::GetGlobalOp>())
    loaded[load.getName()] = load;
  for (auto [buffer, use] : llvm::zip(buffers, latest)) {
    if (!overwritten.contains(buffer.getName()))
      continue;
    Value home = loaded.lookup(buffer.getName());
    createCopy(use.get(), home ? home
                               : memref::GetGlobalOp::create(
                                     b, buffer.getType(), buffer.getName()));
  }
  end->eraseOperands(host.getNumResults(), buffers.size());
}

/// `memref.copy` would call MLIR's runtime library for a strided buffer.
static LogicalResult copyInLoops(memref::CopyOp op, PatternRewriter &rewriter) {
  linalg::CopyOp::create(rewriter, op.getLoc(), op.getSource(), op.getTarget());
  rewriter.eraseOp(op);
  return success();
}

/// Upstream casts a part of a buffer to a contiguous one if the strides of both
/// are dynamic, although they differ.
static LogicalResult copyToContiguous(memref::CastOp op,
                                      PatternRewriter &rewriter) {
  auto from = dyn_cast<MemRefType>(op.getSource().getType());
  auto to = dyn_cast<MemRefType>(op.getType());
  if (!from || !to || from.getLayout().isIdentity() ||
      !to.getLayout().isIdentity() || from.hasStaticShape())
    return failure();
  Value copy = memref::AllocOp::create(
      rewriter, op.getLoc(),
      memref::getMixedSizes(rewriter, op.getLoc(), op.getSource()),
      to.getElementType());
  linalg::CopyOp::create(rewriter, op.getLoc(), op.getSource(), copy);
  rewriter.replaceOpWithNewOp<memref::CastOp>(op, to, copy);
  return success();
}

/// Upstream would say only that an op "was not bufferized".
static LogicalResult checkIsLowered(func::FuncOp host) {
  WalkResult result = host.walk([](Operation *op) -> WalkResult {
    if (isa_and_present<nn::NNDialect, quant_pattern::QuantPatternDialect>(
            op->getDialect()) &&
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return emitError(op->getLoc())
             << op->getName()
             << " is not lowered yet; --qopt-lower-to-plan "
                "runs the passes that come before this one";
    auto isTensor = llvm::IsaPred<TensorType>;
    if ((llvm::any_of(op->getOperandTypes(), isTensor) ||
         llvm::any_of(op->getResultTypes(), isTensor)) &&
        !isa<bufferization::BufferizableOpInterface>(op) &&
        !isOpTriviallyDead(op))
      return emitError(op->getLoc())
             << "cannot run " << op->getName()
             << ": neither qopt nor MLIR has a lowering for it in this form";
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult bufferizeBetweenSteps(func::FuncOp host) {
  bufferization::OneShotBufferizationOptions options;
  bufferization::BufferizationState state;
  // What is inserted into a tensor is then computed right in its place.
  IRRewriter rewriter(host.getContext());
  if (failed(bufferization::eliminateEmptyTensors(rewriter, host)) ||
      failed(bufferization::runOneShotBufferize(host, options, state)))
    return failure();

  // What is left are pairs of casts, copies of a buffer onto itself, and loops
  // that pass a buffer on.
  RewritePatternSet patterns(host.getContext());
  bufferization::ToBufferOp::getCanonicalizationPatterns(patterns,
                                                         host.getContext());
  linalg::CopyOp::getCanonicalizationPatterns(patterns, host.getContext());
  scf::ForOp::getCanonicalizationPatterns(patterns, host.getContext());
  patterns.add(copyInLoops).add(copyToContiguous);
  return applyPatternsGreedily(host, std::move(patterns));
}

LogicalResult plan::bufferize(ArrayRef<func::FuncOp> hosts) {
  SymbolTable symbols(hosts.front()->getParentOp());
  Globals globals;
  std::vector<Boundaries> all;
  for (func::FuncOp host : hosts)
    if (failed(all.emplace_back(host, symbols, globals).bufferize()) ||
        failed(checkIsLowered(host)))
      return failure();
  for (Operation *global : llvm::make_first_range(globals))
    global->erase();
  for (auto [host, boundaries] : llvm::zip(hosts, all)) {
    if (failed(bufferizeBetweenSteps(host)))
      return failure();
    boundaries.commitState();
  }
  return success();
}
