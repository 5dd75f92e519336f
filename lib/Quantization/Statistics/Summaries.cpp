//===- Summaries.cpp - What calibration saw of each value -----------------===//

#include "Summaries.h"

#include "qopt/Quantization/Passes.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

void Summary::scale(ArrayRef<float> factors) {
  double logs = 0;
  for (auto [channel, factor] : llvm::zip(channels, factors)) {
    channel = {channel.min * factor, channel.max * factor,
               channel.mean * factor, channel.meanSquare * factor * factor};
    logs += std::log(factor);
  }
  typical *=
      static_cast<float>(std::exp(logs / static_cast<double>(factors.size())));
}

const Summary *quant_pattern::findInput(const Summaries &summaries,
                                        const LayerWeights &weights) {
  const auto *found = summaries.find(
      getUnrounded(nn::WeightedOpInterface(weights.layer).getInput()));
  return found != summaries.end() &&
                 static_cast<int64_t>(found->second.channels.size()) ==
                     weights.getNumInputs()
             ? &found->second
             : nullptr;
}

Summaries quant_pattern::readSummaries(ModuleOp module) {
  Summaries summaries;
  module.walk([&](SummaryOp op) {
    Summary &summary = summaries[op.getInput()];
    summary = {op.getKey().str(),
               {op.getRange()[0], op.getRange()[1]},
               op.getTypical().convertToFloat(),
               {},
               op.getSensitive().value_or("").str()};
    for (ArrayRef<float> rest = op.getChannels(); !rest.empty();
         rest = rest.drop_front(4))
      summary.channels.push_back({rest[0], rest[1], rest[2], rest[3]});
  });
  return summaries;
}

void quant_pattern::eraseSummaries(ModuleOp module) {
  module.walk([](SummaryOp op) { op.erase(); });
}

void quant_pattern::writeSummaries(ModuleOp module,
                                   const Summaries &summaries) {
  eraseSummaries(module);
  OpBuilder b(module.getContext());
  for (const auto &[value, summary] : summaries) {
    SmallVector<float> channels;
    for (auto [min, max, mean, meanSquare] : summary.channels)
      channels.append({min, max, mean, meanSquare});
    b.setInsertionPointAfterValue(value);
    SummaryOp::create(b, value.getLoc(), summary.name, value,
                      {summary.range.min, summary.range.max},
                      APFloat(summary.typical), channels,
                      summary.sensitive.empty()
                          ? nullptr
                          : b.getStringAttr(summary.sensitive));
  }
}

bool quant_pattern::hasSensitiveValues(ModuleOp module) {
  return module
      .walk([](SummaryOp op) {
        return op.getSensitive() ? WalkResult::interrupt()
                                 : WalkResult::advance();
      })
      .wasInterrupted();
}
