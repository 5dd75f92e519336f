//===- LoadStatistics.cpp - The --quant-load-statistics pass --------------===//

#include "Calibration.h"
#include "Quantization/Prepare/Rules.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTLOADSTATISTICS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Version 1 was of recurrent layers unrolled, so its digest cannot be checked,
/// and its names within such a layer mean other values. Returns the rest, or
/// nothing if there is no such layer.
static std::optional<Statistics> migrateRecurrent(ModuleOp module,
                                                  const Statistics &old) {
  if (old.model.layers.empty() || !old.model.graph.empty())
    return std::nullopt;
  std::optional<Statistics> rest;
  module.walk([&](nn::CellOp cell) {
    if (!rest)
      rest = old;
    nn::OriginAttr origin = cell.getOriginAttr();
    StringRef layer =
        origin && origin.getModule() ? origin.getModule().getValue() : "";
    for (const auto &entry : llvm::make_early_inc_range(rest->values)) {
      StringRef name = entry.first;
      if (layer.empty() || (name.consume_front(layer) &&
                            (name.starts_with(".") || name.starts_with("@"))))
        rest->values.erase(rest->values.find(entry.first));
    }
  });
  return rest;
}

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
    auto &calibration = getAnalysis<Calibration>();
    calibration.statistics = statistics;
    std::optional<Statistics> rest =
        statistics ? migrateRecurrent(module, *statistics) : std::nullopt;
    calibration.isPartial = rest.has_value();
    if (rest) {
      emitWarning(module.getLoc(),
                  "statistics of version 1 cannot be checked against a model "
                  "with recurrent layers, and do not serve those layers; "
                  "calibrate again for the best result");
      calibration.statistics = std::make_shared<Statistics>(std::move(*rest));
    } else if (statistics) {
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
    markAllAnalysesPreserved();
  }

  std::shared_ptr<const Statistics> statistics;
};
} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantLoadStatistics(
    std::shared_ptr<const Statistics> statistics) {
  return std::make_unique<QuantLoadStatisticsPass>(std::move(statistics));
}
