//===- FoldWeights.cpp - The --quant-fold-weights pass --------------------===//

#include "Quantization/Refine/BalanceKernels.h"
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
    SmallVector<nn::WeightedOpInterface, 1> layers;
    for (Operation *dequantize : op->getUsers())
      for (OpOperand &use : dequantize->getUses())
        if (auto layer = dyn_cast<nn::WeightedOpInterface>(use.getOwner());
            layer && isa<DequantizeOp>(dequantize) &&
            &layer.getWeightMutable() == &use)
          layers.push_back(layer);
    if (!layers.empty() &&
        summaries.contains(getUnrounded(layers.front().getInput())))
      value = balanceKernels(layers.front(), *value);
    for (nn::WeightedOpInterface layer : layers)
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
