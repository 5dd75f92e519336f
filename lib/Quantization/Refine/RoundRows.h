//===- RoundRows.h - Integers for a row of weights ------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_ROUNDROWS_H
#define QOPT_LIB_QUANTIZATION_REFINE_ROUNDROWS_H

#include "qopt/Quantization/LayerWeights.h"

namespace mlir::qopt::quant_pattern {

/// Rounds the rows of one weight. Several threads may use it at once.
struct RowRounder {
  void round(int64_t row, float scale, int8_t *stored) const;

  /// The power of the error that this leaves in the row's output.
  double measureError(int64_t row, float scale) const;

  /// The best of some scales from `least` upwards.
  float searchScale(int64_t row, float least) const;

  const LayerWeights &weights;
  int32_t min, max;
  /// The power of each input channel, in any unit.
  std::vector<float> powers;
  /// Whether the errors of a conv's taps are made to cancel.
  bool balances = false;
  /// All chains of this length come out safe.
  int64_t chainLength = 0;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_ROUNDROWS_H
