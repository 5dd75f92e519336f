//===- Activations.cpp - What calibration saw of each value ---------------===//

#include "Activations.h"

#include "Binding.h"
#include "Channels.h"

#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

void Activation::scale(ArrayRef<float> factors) {
  double logs = 0;
  for (auto [channel, factor] : llvm::zip(channels, factors)) {
    channel = {channel.min * factor, channel.max * factor,
               channel.mean * factor, channel.meanSquare * factor * factor};
    logs += std::log(factor);
  }
  typical *=
      static_cast<float>(std::exp(logs / static_cast<double>(factors.size())));
}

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

Activations quant_pattern::findActivations(ModuleOp module,
                                           const Statistics &statistics) {
  Activations activations;
  Channels channels(module);
  SymbolTableCollection symbols;
  module.walk([&](QuantizeOp op) {
    auto params = op.getScale().getDefiningOp<QParamsOp>();
    Value value = getUnrounded(op.getInput());
    if (!params || matchConstant(value))
      return;
    auto [entry, isNew] = activations.try_emplace(value);
    Activation &activation = entry->second;
    activation.name = params.getValueName();
    ObserverOp observer = getCalibratedObserver(op, symbols);
    auto seen = statistics.values.find(activation.name);
    if (!observer || seen == statistics.values.end() ||
        seen->second.histogram.empty())
      return activation.channels.clear();
    // Binding reports the error.
    auto range = llvm::expectedToOptional(
        getCalibratedRange(observer, {activation.name}, &statistics));
    if (!range || !isNew)
      return;
    activation.range = *range;
    // Channels that training has switched off are as good as zero.
    activation.typical =
        findMedianMagnitude(seen->second, activation.getStep() * 0x1p-14);
    activation.least = findLeastMagnitude(seen->second);
    auto axis = channels.axes.find(value);
    if (axis == channels.axes.end() ||
        getShape(value)[axis->second] !=
            static_cast<int64_t>(seen->second.channels.size()))
      return;
    auto count = static_cast<double>(seen->second.channelCount);
    for (auto [min, max, sum, sumOfSquares] : seen->second.channels)
      activation.channels.push_back({min, max, static_cast<float>(sum / count),
                                     static_cast<float>(sumOfSquares / count)});
  });
  return activations;
}

const Activation *quant_pattern::findInput(const Activations &activations,
                                           const LayerWeights &weights) {
  const auto *found = activations.find(
      getUnrounded(nn::WeightedOpInterface(weights.layer).getInput()));
  return found != activations.end() &&
                 static_cast<int64_t>(found->second.channels.size()) ==
                     weights.getNumInputs()
             ? &found->second
             : nullptr;
}
