//===- Statistics.cpp - Merge what calibration saw ------------------------===//

#include "qopt/Quantization/Statistics.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Error.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

void ValueStatistics::include(const ValueStatistics &other) {
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  for (auto [bin, count] : other.histogram)
    histogram[bin] += count;
}

static void mergeChannels(ValueStatistics &value,
                          const ValueStatistics &added) {
  if (value.channels.size() != added.channels.size())
    return value.channels.clear();
  value.channelCount =
      llvm::SaturatingAdd(value.channelCount, added.channelCount);
  for (auto [own, theirs] : llvm::zip(value.channels, added.channels))
    own = {std::min(own.min, theirs.min), std::max(own.max, theirs.max),
           own.sum + theirs.sum, own.sumOfSquares + theirs.sumOfSquares};
  // JSON has no infinity, so such sums could not be saved.
  if (llvm::any_of(value.channels, [](const ChannelSums &channel) {
        return std::isinf(channel.sum) || std::isinf(channel.sumOfSquares);
      }))
    value.channels.clear();
}

ModelDigests ModelDigests::getRecorded(ModuleOp module) {
  auto get = [&](StringRef name) {
    auto digest = module->getAttrOfType<StringAttr>(name);
    return digest ? digest.str() : "";
  };
  using Dialect = quant_pattern::QuantPatternDialect;
  return {get(Dialect::ModelAttrHelper::getNameStr()),
          get(Dialect::GraphAttrHelper::getNameStr())};
}

llvm::Error ModelDigests::checkAreOf(const ModelDigests &wanted) const {
  if (layers.empty() || wanted.layers.empty())
    return llvm::Error::success();
  bool haveGraphs = !graph.empty() && !wanted.graph.empty();
  if (haveGraphs ? graph == wanted.graph : layers == wanted.layers)
    return llvm::Error::success();
  if (layers == wanted.layers)
    return makeError("the statistics are of another model, with the same "
                     "weights but other wiring or attributes");
  return makeError("the statistics are of another model ({0}, not {1})", layers,
                   wanted.layers);
}

llvm::Error Statistics::merge(const Statistics &other) {
  if (llvm::Error error = other.model.checkAreOf(model))
    return error;
  if (model.layers.empty() ||
      (model.graph.empty() && !other.model.layers.empty()))
    model = other.model;
  batches += other.batches;
  double share = static_cast<double>(other.batches) /
                 static_cast<double>(std::max<uint64_t>(batches, 1));
  for (const auto &[name, added] : other.values) {
    auto [entry, isNew] = values.try_emplace(name, added);
    if (isNew)
      continue;
    ValueStatistics &value = entry->second;
    value.include(added);
    mergeChannels(value, added);
    // Shards have no order, so their averages count by their batches.
    if (value.average && added.average &&
        value.average->rate == added.average->rate) {
      auto mix = [&](float &own, float theirs) {
        own = static_cast<float>(own * (1 - share) + theirs * share);
      };
      mix(value.average->min, added.average->min);
      mix(value.average->max, added.average->max);
    } else {
      value.average.reset();
    }
  }
  return llvm::Error::success();
}
