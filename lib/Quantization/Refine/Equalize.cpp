//===- Equalize.cpp - The --quant-equalize pass ---------------------------===//

#include "Equalization.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTEQUALIZE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
struct QuantEqualizePass
    : quant_pattern::impl::QuantEqualizeBase<QuantEqualizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Summaries summaries = readSummaries(module);
    if (summaries.empty())
      return markAllAnalysesPreserved();
    equalizeChannels(module, summaries);
    writeSummaries(module, summaries);
    nn::eraseDeadOps(module);
  }
};
} // namespace
