//===- Equalization.cpp - Even out channels -------------------------------===//
//
// Scaling a channel up rounds it more finely, but the weights that read it more
// coarsely. Both kinds of noise are estimated, and the least sum decides.
//
// Rounding with the step s adds noise of power s^2 / 12. With the factors f,
// the input's noise in the result is the sum over channels of (gain / f)^2,
// where gain is the norm of a channel's weights. The weight's noise grows as
// the sum of (size * f)^2, where size is the channel's root mean square. By
// Cauchy-Schwarz, their product is least at f = sqrt(gain / size).
//
// Moving factors across layers is from Nagel et al., "Data-Free Quantization
// Through Weight Equalization and Bias Correction" (2019), and taking them from
// the activations is from Xiao et al., "SmoothQuant" (2023).
//
//===----------------------------------------------------------------------===//

#include "Equalization.h"

#include "Quantization/Analysis/Channels.h"

#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Other data may take a channel this much further than calibration did.
static constexpr float margin = 2;
/// The noise of a weight is estimated from about this many of its rows.
static constexpr int64_t sampledRows = 32;

using Factors = std::vector<float>;

namespace {
/// The noise in the result of a layer, as a share of its power.
struct Noise {
  Noise(const LayerWeights &weights, const Summary &input);

  double ofInput(ArrayRef<float> factors) const;
  double ofWeight(ArrayRef<float> factors) const;

  const LayerWeights &weights;
  const Summary &input;
  /// Of the weights of each input channel.
  std::vector<float> energies;
  double signal = std::numeric_limits<double>::min();
};
} // namespace

Noise::Noise(const LayerWeights &weights, const Summary &input)
    : weights(weights), input(input), energies(weights.sumSquares()) {
  for (auto [energy, channel] : llvm::zip(energies, input.channels))
    signal += static_cast<double>(energy) * channel.meanSquare;
}

double Noise::ofInput(ArrayRef<float> factors) const {
  double noise = 0;
  for (auto [energy, channel, factor] :
       llvm::zip(energies, input.channels, factors))
    noise +=
        energy * std::min<double>(std::pow(input.getStep() / factor, 2) / 12,
                                  channel.meanSquare);
  return noise / signal;
}

double Noise::ofWeight(ArrayRef<float> factors) const {
  auto dequantize = nn::WeightedOpInterface(weights.layer)
                        .getWeight()
                        .getDefiningOp<DequantizeOp>();
  if (!dequantize)
    return 0;
  Factors inverses, powers;
  for (auto [channel, factor] : llvm::zip(input.channels, factors)) {
    inverses.push_back(1 / factor);
    powers.push_back(channel.meanSquare * factor * factor);
  }
  inverses = weights.spread(inverses);
  powers = weights.spread(powers);
  double noise = 0, power = 0,
         steps = getSymmetricSteps(dequantize.getStorage());
  int64_t stride = weights.groups == 1
                       ? llvm::divideCeilSigned(weights.rows, sampledRows)
                       : 1;
  for (int64_t row = 0; row < weights.rows; row += stride) {
    // Magnitudes order as their bits do, and integers vectorize.
    int32_t greatest = 0;
    const float *values = weights.getRow(row).data(),
                *scales = weights.alignWithRow(inverses, row).data();
    for (int64_t i = 0; i < weights.columns; ++i)
      greatest = std::max(
          greatest, llvm::bit_cast<int32_t>(std::abs(values[i] * scales[i])));
    if (row == 0 || weights.groups != 1)
      power = llvm::sum_of(weights.alignWithRow(powers, row), 0.0);
    noise += std::pow(llvm::bit_cast<float>(greatest) / steps, 2) / 12 * power;
  }
  return noise * static_cast<double>(stride) / signal;
}

double quant_pattern::estimateSqnr(const LayerWeights &weights,
                                   const Summary &input) {
  return 1 / Noise(weights, input).ofInput(Factors(input.channels.size(), 1));
}

static float getMedian(Factors values) {
  auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Lowers `limits` to the factors that keep each channel within the range. One
/// that calibration hardly saw, such as that of a rare class, may yet add to
/// the result what the strongest does.
static void keepWithinRange(const Summary &value, ArrayRef<float> gains,
                            Factors &limits) {
  Factors contributions;
  for (auto [channel, gain] : llvm::zip(value.channels, gains))
    contributions.push_back(gain * std::max(-channel.min, channel.max));
  float strongest = *llvm::max_element(contributions),
        reach = std::max(-value.range.min, value.range.max);
  for (auto [channel, gain, limit] : llvm::zip(value.channels, gains, limits)) {
    limit = std::min(limit, strongest > 0 ? reach * gain / strongest : 1);
    if (channel.max > 0)
      limit = std::min(limit, value.range.max / (margin * channel.max));
    if (channel.min < 0)
      limit = std::min(limit, value.range.min / (margin * channel.min));
  }
}

/// Empty unless the factors cut the noise to `share` of what it is.
static Factors chooseFactors(ArrayRef<Noise> layers, ArrayRef<Summary *> values,
                             double share) {
  size_t count = layers.front().energies.size();
  Factors gains(count), sizes(count), limits(count, 0x1p20f), ideal;
  for (const Noise &layer : layers) {
    for (auto [gain, size, energy, channel] :
         llvm::zip(gains, sizes, layer.energies, layer.input.channels)) {
      gain = std::hypot(gain,
                        static_cast<float>(std::sqrt(energy / layer.signal)));
      size = std::hypot(size, std::sqrt(channel.meanSquare));
    }
  }
  for (const Summary *value : values)
    keepWithinRange(*value, gains, limits);
  // But for a common factor, these make the product of the two noises least.
  for (auto [gain, size] : llvm::zip(gains, sizes))
    ideal.push_back(
        size > 0 && std::isfinite(gain / size) ? std::sqrt(gain / size) : 0);

  auto getNoise = [&](ArrayRef<float> factors) {
    double sum = 0;
    for (const Noise &layer : layers)
      sum += layer.ofInput(factors) + layer.ofWeight(factors);
    return sum;
  };
  Factors best;
  double least = getNoise(Factors(count, 1)) * share;
  float median = getMedian(ideal);
  if (median == 0)
    return best;
  for (float common : {1.0f, 2.0f, 4.0f, 16.0f, 1024.0f}) {
    Factors factors;
    for (auto [wanted, limit] : llvm::zip(ideal, limits))
      factors.push_back(
          std::max(1.0f, std::min(wanted / median * common, limit)));
    if (double noise = getNoise(factors); noise < least)
      std::tie(best, least) = std::pair(std::move(factors), noise);
  }
  return best;
}

/// Either list of factors may be empty.
static void scaleLayer(LayerWeights &weights, ArrayRef<float> ofInputs,
                       ArrayRef<float> ofOutputs) {
  Factors divisors = weights.spread(
      ofInputs.empty() ? Factors(weights.getNumInputs(), 1) : ofInputs.vec());

  if (weights.layer.getBias() && !ofOutputs.empty()) {
    Factors bias = weights.getBias();
    for (auto [value, factor] : llvm::zip(bias, ofOutputs))
      value *= factor;
    weights.setBias(bias);
  }
  weights.setRows([&](int64_t row, float *values) {
    std::transform(
        weights.getRow(row).begin(), weights.getRow(row).end(),
        weights.alignWithRow(divisors, row).begin(), values,
        [factor = ofOutputs.empty() ? 1 : ofOutputs[row]](
            float weight, float divisor) { return weight * factor / divisor; });
  });
}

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

/// With one scale for a whole weight, scaling a row would coarsen the others.
static bool hasScalesByChannel(Operation *op) {
  auto layer = dyn_cast<nn::WeightedOpInterface>(op);
  auto dequantize =
      layer ? layer.getWeight().getDefiningOp<DequantizeOp>() : nullptr;
  return !dequantize || dequantize.getScale().getType().getRank() != 0;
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
                        ? chooseFactors(layers, values, 0.9)
                        : Factors();
  if (!factors.empty())
    for (Summary *value : values)
      value->scale(factors);
  return factors;
}

void quant_pattern::equalizeChannels(ModuleOp module, Summaries &summaries) {
  struct Change {
    Factors ofInputs, ofOutputs;
  };
  llvm::MapVector<Operation *, Change> changes;
  for (const ChannelClass &members : Channels(module).classes) {
    if (isInterrupted())
      return;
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

Value quant_pattern::equalizeInput(LayerWeights &weights,
                                   Summaries &summaries) {
  nn::WeightedOpInterface layer = weights.layer;
  Value input = getUnrounded(layer.getInput());
  Summary scaled = summaries.lookup(input);
  // The new value has a range of its own, so a side that is short now may grow.
  Summary room = scaled;
  room.range.include({-scaled.range.max, -scaled.range.min});
  Factors factors = chooseFactors(Noise(weights, scaled), &room, 0.25);
  if (factors.empty())
    return nullptr;
  scaled.scale(factors);
  for (const ChannelStatistics &channel : scaled.channels)
    scaled.range.include({std::max(channel.min * margin, room.range.min),
                          std::min(channel.max * margin, room.range.max)});
  scaleLayer(weights, factors, {});

  ImplicitLocOpBuilder b(layer.getLoc(), layer);
  SmallVector<int64_t> shape(
      getShape(input).size() - LayerWeights::getInputAxis(layer), 1);
  shape.front() = weights.getNumInputs();
  Value constant = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(shape, b.getF32Type()), factors));
  StringAttr name = b.getStringAttr(nn::getLayerName(layer) + ".equalize");
  Value result =
      nn::MulOp::create(b, input.getType(), input, constant,
                        nn::renameOrigin(nn::getOrigin(layer), name));
  layer.getInputMutable().set(result);
  scaled.name = name.str() + ".out";
  summaries[result] = std::move(scaled);
  return result;
}
