//===- Equalize.cpp - The --quant-equalize pass ---------------------------===//

#include "Noise.h"
#include "Quantization/Analysis/Channels.h"
#include "Quantization/Analysis/SharedWeights.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Verification.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTEQUALIZE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static void scaleNorm(Operation *norm, ArrayRef<float> factors) {
  OpBuilder builder(norm);
  for (OpOperand &parameter : norm->getOpOperands().drop_front()) {
    auto type = cast<RankedTensorType>(parameter.get().getType());
    Factors values = *readFloats(parameter.get(), type.getShape());
    for (auto [value, factor] : llvm::zip(values, factors))
      value *= factor;
    parameter.set(
        createConstant(builder, norm->getLoc(), createElements(type, values)));
  }
}

/// Whether every constant of a producer has its data.
static bool canScale(Operation *producer) {
  if (auto layer = dyn_cast<nn::WeightedOpInterface>(producer))
    return LayerWeights::read(layer).has_value();
  return llvm::all_of(
      producer->getOperands().drop_front(), [](Value parameter) {
        return readFloats(parameter, getShape(parameter)).has_value();
      });
}

/// Updates `summaries`, but not the module.
static Factors equalize(const ChannelClass &members, Summaries &summaries) {
  SmallVector<Summary *> values;
  for (Value value : members.values)
    if (auto *found = summaries.find(value); found != summaries.end())
      values.push_back(&found->second);
  if (values.empty() ||
      llvm::any_of(values,
                   [](Summary *value) { return value->channels.empty(); }) ||
      !llvm::all_of(members.producers, hasScalesByChannel) ||
      !llvm::all_of(members.producers, canScale))
    return {};

  std::vector<LayerWeights> weights;
  for (nn::WeightedOpInterface layer : members.consumers) {
    std::optional<LayerWeights> own = LayerWeights::read(layer);
    if (!own)
      return {};
    weights.push_back(std::move(*own));
  }
  SmallVector<Noise> layers;
  for (const LayerWeights &own : weights)
    if (const Summary *input = findInput(summaries, own))
      layers.emplace_back(own, *input);
  // A layer that is not static would pay for a gain that is not estimated.
  Factors factors = layers.size() == weights.size()
                        ? chooseFactors(layers, values, 0.9).factors
                        : Factors();
  if (!factors.empty())
    for (Summary *value : values)
      value->scale(factors);
  return factors;
}

static void equalizeChannels(ModuleOp module, Summaries &summaries) {
  struct Change {
    Factors ofInputs, ofOutputs;
  };
  llvm::MapVector<Operation *, Change> changes;
  DenseSet<Operation *> shared = unifySharedWeights(module);
  auto isShared = [&](Operation *layer) { return shared.contains(layer); };
  for (const ChannelClass &members : Channels(module).classes) {
    if (isInterrupted())
      return;
    if (llvm::any_of(members.producers, isShared) ||
        llvm::any_of(members.consumers, isShared))
      continue;
    Factors factors = equalize(members, summaries);
    if (factors.empty())
      continue;
    for (Operation *producer : members.producers)
      changes[producer].ofOutputs = factors;
    for (Operation *consumer : members.consumers)
      changes[consumer].ofInputs = factors;
  }
  for (auto &[op, change] : changes) {
    auto layer = dyn_cast<nn::WeightedOpInterface>(op);
    if (!layer)
      scaleNorm(op, change.ofOutputs);
    else if (std::optional<LayerWeights> weights = LayerWeights::read(layer))
      scaleLayer(*weights, change.ofInputs, change.ofOutputs);
  }
}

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
