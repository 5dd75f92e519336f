//===- FoldWeights.cpp - The --quant-fold-weights pass --------------------===//

#include "Quantization/Prepare/Rules.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTFOLDWEIGHTS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult quantizeConstants(RewriterBase &rewriter,
                                       ModuleOp module) {
  WalkResult result = module.walk([&](QuantizeOp op) -> WalkResult {
    if (!isConstantData(op))
      return WalkResult::advance();
    if (isInterrupted())
      return failure();
    llvm::Expected<ElementsAttr> value = evaluateConstantData(op);
    if (!value)
      return diagnose(op.getLoc(), value.takeError());
    rewriter.setInsertionPoint(op);
    rewriter.replaceOp(op, createConstant(rewriter, op.getLoc(), *value));
    return WalkResult::advance();
  });
  nn::eraseDeadOps(module);
  return failure(result.wasInterrupted());
}

namespace {
struct QuantFoldWeightsPass
    : quant_pattern::impl::QuantFoldWeightsBase<QuantFoldWeightsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    getAnalysis<Rules>().erase();
    eraseSummaries(module);
    IRRewriter rewriter(&getContext());
    if (failed(quantizeConstants(rewriter, module)))
      signalPassFailure();
  }
};
} // namespace
