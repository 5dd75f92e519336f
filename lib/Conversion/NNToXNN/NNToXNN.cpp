//===- NNToXNN.cpp - The --convert-nn-to-xnn pass -------------------------===//

#include "NodePatterns.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTNNTOXNN
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static InFlightDiagnostic emitCannotRun(Operation *op) {
  return emitError(op->getLoc())
         << "cannot lower '" << nn::getLayerName(op) << "' to XNNPACK";
}

namespace {
struct Listener : RewriterBase::Listener {
  void notifyOperationErased(Operation *op) override { erased.insert(op); }
  void notifyMatchFailure(Location,
                          function_ref<void(Diagnostic &)> describe) override {
    describe(*reason);
  }

  DenseSet<Operation *> erased;
  std::optional<Diagnostic> reason;
};
} // namespace

/// Rewrites the nodes whose roots `isRoot` accepts, from first to last.
static LogicalResult lowerNodes(Block &body, xnn::NodePatterns &patterns,
                                function_ref<bool(Operation *)> isRoot) {
  Listener listener;
  PatternRewriter rewriter(body.getParentOp()->getContext());
  rewriter.setListener(&listener);
  for (Operation *root :
       llvm::filter_to_vector(llvm::make_pointer_range(body), isRoot)) {
    if (listener.erased.contains(root))
      continue;
    listener.reason.emplace(root->getLoc(), DiagnosticSeverity::Note);
    if (failed(patterns.getPatternFor(root).matchAndRewrite(root, rewriter)))
      return emitCannotRun(root) << ": " << listener.reason->str();
  }
  nn::eraseDeadOps(body.getParentOp());
  return success();
}

static LogicalResult lowerDelegate(Block &body, xnn::NodePatterns &patterns) {
  // The layers take in the casts around them, and the rest stand alone.
  auto isLoneCast = [](Operation *op) {
    return isa<quant_pattern::QuantizeOp, quant_pattern::DequantizeOp>(op) &&
           !quant_pattern::isConstantData(op->getResult(0));
  };
  if (failed(lowerNodes(body, patterns, nn::isReported)) ||
      failed(lowerNodes(body, patterns, isLoneCast)))
    return failure();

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

struct ConvertNNToXNNPass : qopt::impl::ConvertNNToXNNBase<ConvertNNToXNNPass> {
  void runOnOperation() override {
    xnn::NodeOptions options;
    options.weights = xnn::NodeOptions::Weights::AsTheyCome;
    xnn::NodePatterns patterns(&getContext(), options);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (xnn::isDelegate(function) &&
          failed(lowerDelegate(function.front(), patterns)))
        return signalPassFailure();
  }
};

} // namespace
