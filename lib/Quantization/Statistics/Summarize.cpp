//===- Summarize.cpp - The --quant-summarize pass -------------------------===//

#include "Calibration.h"
#include "Quantization/Analysis/Channels.h"
#include "Quantization/Prepare/Rules.h"
#include "Summaries.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Verification.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTSUMMARIZE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static float findMedianMagnitude(const ValueStatistics &seen, double least) {
  std::map<uint32_t, double> counts;
  double total = 0;
  for (auto [bin, count] : seen.histogram) {
    if (uint32_t magnitude = (bin & 0x7fff) << 16;
        llvm::bit_cast<float>(magnitude) > least) {
      counts[magnitude] += static_cast<double>(count);
      total += static_cast<double>(count);
    }
  }
  double passed = 0;
  for (auto [bits, count] : counts)
    if (passed += count; passed >= total / 2)
      return llvm::bit_cast<float>(bits);
  return 0;
}

/// Whether a run may leave `op` out, as it does an expert or a branch.
static bool mayBeSkipped(QuantizeOp op) {
  return !isa<FunctionOpInterface>(op->getParentOp()) ||
         nn::dependsOn(countElements(getSizes(op.getInput())),
                       nn::getDataSymbols(op));
}

/// A value whose range is fixed, or comes from training, is known by its name
/// alone.
static Summaries summarize(ModuleOp module, const Calibration &calibration,
                           bool trustsMeans) {
  const Statistics &statistics = *calibration.statistics;
  Summaries summaries;
  Channels channels(module);
  SymbolTableCollection symbols;
  module.walk([&](QuantizeOp op) {
    Value value = getUnrounded(op.getInput());
    StringRef name = getValueName(op);
    if (name.empty() || matchConstant(value))
      return;
    auto [entry, isNew] = summaries.try_emplace(value);
    Summary &summary = entry->second;
    summary.name = name;
    ObserverOp observer = getCalibratedObserver(op, symbols);
    auto seen = statistics.values.find(summary.name);
    bool isDynamic = op.getScale().getDefiningOp<ChooseQParamsOp>() != nullptr;
    if (observer && seen == statistics.values.end() &&
        (calibration.isPartial || mayBeSkipped(op)))
      summary.sensitive = neverReached;
    if ((!observer && !isDynamic) || seen == statistics.values.end() ||
        seen->second.histogram.empty())
      return summary.channels.clear();
    // Binding reports the error.
    std::optional<Interval> range =
        Interval{seen->second.min, seen->second.max};
    if (observer)
      range = llvm::expectedToOptional(
          getCalibratedRange(observer, {summary.name}, &statistics));
    if (!range || !isNew)
      return;
    summary.range = *range;
    // Channels that training has switched off are as good as zero.
    summary.typical =
        findMedianMagnitude(seen->second, summary.getStep() * 0x1p-14);
    auto axis = channels.axes.find(value);
    if (axis == channels.axes.end() ||
        getShape(value)[axis->second] !=
            static_cast<int64_t>(seen->second.channels.size()))
      return;
    auto count = static_cast<double>(seen->second.channelCount);
    for (auto [min, max, sum, sumOfSquares] : seen->second.channels)
      summary.channels.push_back(
          {min, max,
           trustsMeans || !isDynamic ? static_cast<float>(sum / count) : 0,
           static_cast<float>(sumOfSquares / count)});
  });
  return summaries;
}

namespace {
struct QuantSummarizePass
    : quant_pattern::impl::QuantSummarizeBase<QuantSummarizePass> {
  void runOnOperation() override {
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    const auto &calibration = getAnalysis<Calibration>();
    if (!calibration.statistics || !rules.backend.guardsAccuracy)
      return markAllAnalysesPreserved();
    // A dynamic recipe may have seen no more than an example of noise, whose
    // means would spoil the biases.
    bool trustsMeans =
        !rules.config.getRules().front().qconfig.activation.dynamic;
    writeSummaries(getOperation(),
                   summarize(getOperation(), calibration, trustsMeans));
  }
};
} // namespace
