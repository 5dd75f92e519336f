//===- Summarize.cpp - The --quant-summarize pass -------------------------===//

#include "Calibration.h"
#include "Quantization/Analysis/Channels.h"
#include "Quantization/Prepare/Rules.h"
#include "Summaries.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Verification.h"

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

static float findLeastMagnitude(const ValueStatistics &seen) {
  uint32_t least = 0x7fff;
  for (uint32_t bin : llvm::make_first_range(seen.histogram))
    least = std::min(least, bin & 0x7fff);
  return llvm::bit_cast<float>(least << 16);
}

/// A value whose range is fixed, or comes from training, is known by its name
/// alone.
static Summaries summarize(ModuleOp module, const Statistics &statistics) {
  Summaries summaries;
  Channels channels(module);
  SymbolTableCollection symbols;
  module.walk([&](QuantizeOp op) {
    auto params = op.getScale().getDefiningOp<QParamsOp>();
    Value value = getUnrounded(op.getInput());
    if (!params || matchConstant(value))
      return;
    auto [entry, isNew] = summaries.try_emplace(value);
    Summary &summary = entry->second;
    summary.name = params.getValueName();
    ObserverOp observer = getCalibratedObserver(op, symbols);
    auto seen = statistics.values.find(summary.name);
    if (!observer || seen == statistics.values.end() ||
        seen->second.histogram.empty())
      return summary.channels.clear();
    // Binding reports the error.
    auto range = llvm::expectedToOptional(
        getCalibratedRange(observer, {summary.name}, &statistics));
    if (!range || !isNew)
      return;
    summary.range = *range;
    // Channels that training has switched off are as good as zero.
    summary.typical =
        findMedianMagnitude(seen->second, summary.getStep() * 0x1p-14);
    summary.least = findLeastMagnitude(seen->second);
    auto axis = channels.axes.find(value);
    if (axis == channels.axes.end() ||
        getShape(value)[axis->second] !=
            static_cast<int64_t>(seen->second.channels.size()))
      return;
    auto count = static_cast<double>(seen->second.channelCount);
    for (auto [min, max, sum, sumOfSquares] : seen->second.channels)
      summary.channels.push_back({min, max, static_cast<float>(sum / count),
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
    const Statistics *statistics = getAnalysis<Calibration>().statistics.get();
    if (!statistics || !rules.backend.guardsAccuracy)
      return markAllAnalysesPreserved();
    writeSummaries(getOperation(), summarize(getOperation(), *statistics));
  }
};
} // namespace
