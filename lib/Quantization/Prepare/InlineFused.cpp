//===- InlineFused.cpp - The --quant-inline-fused pass --------------------===//

#include "Rules.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTINLINEFUSED
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
struct QuantInlineFusedPass
    : quant_pattern::impl::QuantInlineFusedBase<QuantInlineFusedPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    IRRewriter rewriter(&getContext());
    module.walk([&](FusedOp op) { inlineGroup(rewriter, op); });
    nn::eraseDeadOps(module);
    if (!hasQDQ(module))
      getAnalysis<Rules>().erase();
  }
};
} // namespace
