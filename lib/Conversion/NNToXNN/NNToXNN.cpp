//===- NNToXNN.cpp - The --convert-nn-to-xnn pass -------------------------===//

#include "NodeLowering.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTNNTOXNN
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static InFlightDiagnostic emitCannotRun(Operation *op) {
  auto layer = dyn_cast<nn::LayerOpInterface>(op);
  return emitError(op->getLoc())
         << "cannot lower '"
         << (layer ? layer.getLayerName() : op->getName().getStringRef())
         << "' to XNNPACK";
}

static LogicalResult lowerDelegate(Block &body) {
  xnn::NodeChoice choice = xnn::chooseNodes(body);
  if (!choice.refusals.empty()) {
    auto &[op, reason] = choice.refusals.front();
    return emitCannotRun(op) << ": " << reason;
  }

  // The new ops go after the old ones, which end up unused.
  OpBuilder builder(body.getTerminator());
  DenseMap<Value, Value> lowered;
  DenseMap<std::pair<Value, Type>, Value> casts;
  auto getAs = [&](Value old, Type type) {
    Value value = lowered.lookup_or(old, old);
    if (value.getType() == type)
      return value;
    Value &cast = casts[{value, type}];
    if (!cast)
      cast = quant::StorageCastOp::create(builder, old.getLoc(), type, value);
    return cast;
  };
  for (const xnn::Node &node : choice.nodes) {
    llvm::Expected<Value> result = xnn::lowerNode(builder, node, getAs);
    if (!result)
      return emitCannotRun(node.root)
             << ": " << llvm::toString(result.takeError());
    lowered[node.getResult()] = *result;
  }
  for (OpOperand &use : body.getTerminator()->getOpOperands())
    use.set(getAs(use.get(), use.get().getType()));
  nn::eraseDeadOps(body.getParentOp());

  for (Operation &op : body.without_terminator())
    if (!isa<xnn::NodeOpInterface, xnn::ConstantOp, quant::StorageCastOp>(op))
      return emitCannotRun(&op);
  return success();
}

namespace {

struct ConvertNNToXNNPass : qopt::impl::ConvertNNToXNNBase<ConvertNNToXNNPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (xnn::isDelegate(function) && failed(lowerDelegate(function.front())))
        return signalPassFailure();
  }
};

} // namespace
