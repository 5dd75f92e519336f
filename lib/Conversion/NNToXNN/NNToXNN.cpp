//===- NNToXNN.cpp - The --convert-matches-to-xnn pass --------------------===//

#include "NodeLowering.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTMATCHESTOXNN
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static InFlightDiagnostic emitCannotRun(Operation *op) {
  return emitError(op->getLoc())
         << "cannot lower '" << nn::getLayerName(op) << "' to XNNPACK";
}

static LogicalResult lower(RewriterBase &rewriter, const xnn::Node &node) {
  // Outside the node, a quantized value is a tensor of bytes.
  auto castTo = [&](Value value, Type type) -> Value {
    if (value.getType() == type)
      return value;
    return quant::StorageCastOp::create(rewriter, value.getLoc(), type, value);
  };
  SmallVector<Operation *, 3> ops = node.getOps();
  rewriter.setInsertionPoint(ops.back());
  llvm::Expected<Value> result = xnn::lowerNode(rewriter, node, castTo);
  if (!result)
    return emitCannotRun(node.root)
           << ": " << llvm::toString(result.takeError());
  Type type = node.getResult().getType();
  rewriter.replaceOp(ops.pop_back_val(), castTo(*result, type));
  for (Operation *op : llvm::reverse(ops))
    rewriter.eraseOp(op);
  return success();
}

static LogicalResult lowerDelegate(Block &body) {
  FailureOr<std::vector<xnn::Node>> nodes = xnn::inlineMatches(body);
  if (failed(nodes))
    return failure();
  // A layer may look at a q/dq op that is also a node, so those come last.
  std::stable_partition(nodes->begin(), nodes->end(),
                        [](const xnn::Node &node) {
                          return isa<nn::LayerOpInterface>(node.root);
                        });
  IRRewriter rewriter(body.getParentOp()->getContext());
  for (const xnn::Node &node : *nodes)
    if (failed(lower(rewriter, node)))
      return failure();
  nn::eraseDeadOps(body.getParentOp());

  // Only the casts at the edges remain, and each of those once.
  DenseMap<std::pair<Value, Type>, Value> casts;
  for (auto cast : body.getOps<quant::StorageCastOp>()) {
    auto before = cast.getInput().getDefiningOp<quant::StorageCastOp>();
    if (before && before.getInput().getType() == cast.getType())
      cast.replaceAllUsesWith(before.getInput());
    else if (auto [first, isNew] =
                 casts.try_emplace({cast.getInput(), cast.getType()}, cast);
             !isNew)
      cast.replaceAllUsesWith(first->second);
  }
  nn::eraseDeadOps(body.getParentOp());

  for (Operation &op : body.without_terminator())
    if (!isa<xnn::NodeOpInterface, xnn::ConstantOp, quant::StorageCastOp>(op))
      return emitCannotRun(&op);
  return success();
}

namespace {
struct ConvertMatchesToXNNPass
    : qopt::impl::ConvertMatchesToXNNBase<ConvertMatchesToXNNPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (xnn::isDelegate(function) && failed(lowerDelegate(function.front())))
        return signalPassFailure();
  }
};
} // namespace
