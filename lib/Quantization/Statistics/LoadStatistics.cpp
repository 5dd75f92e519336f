//===- LoadStatistics.cpp - The --quant-load-statistics pass --------------===//

#include "Calibration.h"
#include "Quantization/Prepare/Rules.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTLOADSTATISTICS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
struct QuantLoadStatisticsPass
    : quant_pattern::impl::QuantLoadStatisticsBase<QuantLoadStatisticsPass> {
  using Base::Base;
  explicit QuantLoadStatisticsPass(std::shared_ptr<const Statistics> given)
      : statistics(std::move(given)) {}

  LogicalResult initialize(MLIRContext *context) override {
    if (statisticsPaths.empty())
      return success();
    llvm::Expected<Statistics> loaded = Statistics::load(*statisticsPaths);
    if (loaded)
      statistics = std::make_shared<Statistics>(std::move(*loaded));
    return diagnose(UnknownLoc::get(context), loaded.takeError());
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (statistics) {
      if (llvm::Error error =
              statistics->model.checkAreOf(ModelDigests::getRecorded(module))) {
        emitError(module.getLoc())
            << llvm::toString(std::move(error)) << "; calibrate this one";
        return signalPassFailure();
      }
    }
    if (!hasQDQ(module))
      emitWarning(module.getLoc(),
                  "nothing is quantized; --quant-convert needs "
                  "--quant-prepare before it, with a recipe other than fp32");
    getAnalysis<Calibration>().statistics = statistics;
    markAllAnalysesPreserved();
  }

  std::shared_ptr<const Statistics> statistics;
};
} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantLoadStatistics(
    std::shared_ptr<const Statistics> statistics) {
  return std::make_unique<QuantLoadStatisticsPass>(std::move(statistics));
}
