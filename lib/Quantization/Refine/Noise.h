//===- Noise.h - What rounding does to a layer ----------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_NOISE_H
#define QOPT_LIB_QUANTIZATION_REFINE_NOISE_H

#include "Quantization/Statistics/Summaries.h"

namespace mlir::qopt::quant_pattern {

/// One for each channel.
using Factors = std::vector<float>;

/// The noise in the result of a layer, as a share of its power, if the channels
/// of its input were multiplied by factors.
struct Noise {
  Noise(const LayerWeights &weights, const Summary &input);

  double ofInput(ArrayRef<float> factors) const;
  double ofWeight(ArrayRef<float> factors) const;
  /// From rounding the input as it is.
  double ofInput() const { return ofInput(Factors(energies.size(), 1)); }

  /// The same, if each channel had a range of its own.
  double ofInputByChannel() const;

  const LayerWeights &weights;
  const Summary &input;
  /// Whether each token of the input gets a step of its own.
  bool isByToken;
  /// Of the weights of each input channel.
  std::vector<float> energies;
  double signal = std::numeric_limits<double>::min();
};

struct Equalization {
  /// Empty if the channels should stay as they are.
  Factors factors;
  /// Of all the layers together.
  double noise;
};

/// The factors of least noise for `layers` that read one of `values` each. They
/// keep those within their ranges, and must cut the noise to `share` of what it
/// is.
Equalization chooseFactors(ArrayRef<Noise> layers,
                           ArrayRef<const Summary *> values, double share);

/// Divides the weights of each input channel, and multiplies those of each
/// output channel. Either list may be empty.
void scaleLayer(LayerWeights &weights, ArrayRef<float> ofInputs,
                ArrayRef<float> ofOutputs);

/// With one scale for a whole weight, scaling a row would coarsen the others.
bool hasScalesByChannel(Operation *op);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_NOISE_H
