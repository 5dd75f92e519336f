//===- FoldWeights.cpp - The --quant-fold-weights pass --------------------===//

#include "Quantization/Refine/CorrectBias.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTFOLDWEIGHTS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Corrects the biases of the layers whose input has a summary.
static LogicalResult quantizeConstants(RewriterBase &rewriter, ModuleOp module,
                                       const Summaries &summaries) {
  WalkResult result = module.walk([&](QuantizeOp op) -> WalkResult {
    if (!isConstantData(op))
      return WalkResult::advance();
    if (isInterrupted())
      return failure();
    llvm::Expected<ElementsAttr> value = evaluateConstantData(op);
    if (!value)
      return diagnose(op.getLoc(), value.takeError());
    for (Operation *dequantize : op->getUsers())
      for (OpOperand &use : llvm::make_early_inc_range(dequantize->getUses()))
        if (auto layer = dyn_cast<nn::WeightedOpInterface>(use.getOwner());
            layer && isa<DequantizeOp>(dequantize) &&
            &layer.getWeightMutable() == &use)
          correctBias(layer, *value, summaries);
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
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Summaries summaries = correctsBias ? readSummaries(module) : Summaries();
    eraseSummaries(module);
    IRRewriter rewriter(&getContext());
    if (failed(quantizeConstants(rewriter, module, summaries)))
      signalPassFailure();
  }
};
} // namespace
