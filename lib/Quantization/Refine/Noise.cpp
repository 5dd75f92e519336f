//===- Noise.cpp - What rounding does to a layer --------------------------===//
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

#include "Noise.h"
#include "qopt/Dialect/NN/Transforms/ConvForms.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// The noise of a weight is estimated from about this many of its rows.
static constexpr int64_t sampledRows = 32;
/// The greatest magnitude in a typical token, over that channel's root mean
/// square.
static constexpr float crestOfToken = 4;
/// The results of a depthwise conv stay apart, and a later layer may well
/// magnify a weak one.
static constexpr float slackOfDepthwise = 64;

static bool hasDynamicTokens(nn::WeightedOpInterface layer) {
  auto rounded = layer.getInput().getDefiningOp<DequantizeOp>();
  return rounded && getDynamicSource(rounded) && nn::worksByToken(layer);
}

static float getMagnitude(const ChannelStatistics &channel) {
  return std::max(-channel.min, channel.max);
}

/// Other data may take a channel further than calibration did. The more its
/// extreme stands out, the less is known of its tail.
static float addMargin(float extreme, const ChannelStatistics &channel) {
  float crest = channel.meanSquare > 0
                    ? std::abs(extreme) / std::sqrt(channel.meanSquare)
                    : 1;
  return extreme * std::clamp(0.8f * std::sqrt(crest), 1.5f, 8.0f);
}

/// The loudest channel sets the range of a typical token.
static double estimateStepOfToken(const Summary &input,
                                  ArrayRef<float> factors) {
  double reach = 0;
  for (auto [channel, factor] : llvm::zip(input.channels, factors))
    reach = std::max<double>(
        reach, factor * std::min(getMagnitude(channel),
                                 crestOfToken * std::sqrt(channel.meanSquare)));
  return reach / 127;
}

Noise::Noise(const LayerWeights &weights, const Summary &input)
    : weights(weights), input(input),
      isByToken(hasDynamicTokens(weights.layer)),
      energies(weights.sumSquares()) {
  for (auto [energy, channel] : llvm::zip(energies, input.channels))
    signal += static_cast<double>(energy) * channel.meanSquare;
}

double Noise::ofInput(ArrayRef<float> factors) const {
  double noise = 0, step = isByToken ? estimateStepOfToken(input, factors)
                                     : input.getStep();
  for (auto [energy, channel, factor] :
       llvm::zip(energies, input.channels, factors))
    noise += energy * std::min<double>(std::pow(step / factor, 2) / 12,
                                       channel.meanSquare);
  return noise / signal;
}

double Noise::ofInputByChannel() const {
  double noise = 0;
  for (auto [energy, channel] : llvm::zip(energies, input.channels))
    if (channel.meanSquare > 0)
      noise += energy *
               std::pow((addMargin(channel.max, channel) -
                         addMargin(channel.min, channel)) /
                            255,
                        2) /
               12;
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

static float getMedian(Factors values) {
  auto middle = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Lowers `limits` to the factors that keep each channel within the range. One
/// that calibration hardly saw, such as that of a rare class, may yet add to
/// the result what the strongest does, over `slack`.
static void keepWithinRange(const Summary &value, ArrayRef<float> gains,
                            float slack, Factors &limits) {
  Factors contributions;
  for (auto [channel, gain] : llvm::zip(value.channels, gains))
    contributions.push_back(gain * getMagnitude(channel));
  float strongest = *llvm::max_element(contributions),
        reach = std::max(-value.range.min, value.range.max);
  for (auto [channel, gain, limit] : llvm::zip(value.channels, gains, limits)) {
    limit =
        std::min(limit, strongest > 0 ? slack * reach * gain / strongest : 1);
    if (channel.max > 0)
      limit =
          std::min(limit, value.range.max / addMargin(channel.max, channel));
    if (channel.min < 0)
      limit =
          std::min(limit, value.range.min / addMargin(channel.min, channel));
  }
}

Equalization quant_pattern::chooseFactors(ArrayRef<Noise> layers,
                                          ArrayRef<const Summary *> values,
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
    keepWithinRange(*value, gains,
                    nn::isDepthwiseConv(layers.front().weights.layer)
                        ? slackOfDepthwise
                        : 1,
                    limits);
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
  Equalization best{{}, getNoise(Factors(count, 1)) * share};
  float median = getMedian(ideal);
  if (median == 0)
    return best;
  for (float common : {1.0f, 2.0f, 4.0f, 16.0f, 1024.0f}) {
    Factors factors;
    for (auto [wanted, limit] : llvm::zip(ideal, limits))
      factors.push_back(
          std::max(1.0f, std::min(wanted / median * common, limit)));
    if (double noise = getNoise(factors); noise < best.noise)
      best = {std::move(factors), noise};
  }
  return best;
}

void quant_pattern::scaleLayer(LayerWeights &weights, ArrayRef<float> ofInputs,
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

bool quant_pattern::hasScalesByChannel(Operation *op) {
  auto layer = dyn_cast<nn::WeightedOpInterface>(op);
  auto dequantize =
      layer ? layer.getWeight().getDefiningOp<DequantizeOp>() : nullptr;
  return !dequantize || dequantize.getScale().getType().getRank() != 0;
}
