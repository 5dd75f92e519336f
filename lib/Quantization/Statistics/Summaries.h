//===- Summaries.h - What calibration saw of each value -------------------===//

#ifndef QOPT_LIB_QUANTIZATION_STATISTICS_SUMMARIES_H
#define QOPT_LIB_QUANTIZATION_STATISTICS_SUMMARIES_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/LayerWeights.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::quant_pattern {

/// Why a value is sensitive that has no statistics.
inline constexpr StringRef neverReached = "calibration never reached it";

struct ChannelStatistics {
  float min, max, mean, meanSquare;
};

/// The contents of a `summary` op.
struct Summary {
  double getWidth() const { return static_cast<double>(range.max) - range.min; }
  /// In 8 bits. A config that asks for fewer knows what that costs.
  double getStep() const { return getWidth() / 255; }

  /// Follows a change of the channels that leaves them within the range.
  void scale(ArrayRef<float> factors);

  std::string name;
  /// What it would have if it shared no observer.
  Interval range;
  /// The median magnitude of the elements that are not next to zero; 0 if
  /// unknown.
  float typical = 0;
  /// Empty if they are unknown.
  std::vector<ChannelStatistics> channels;
  /// Why it must not be rounded with static parameters; empty if it may.
  std::string sensitive;
};

/// By the unrounded value.
using Summaries = llvm::MapVector<Value, Summary>;

Summaries readSummaries(ModuleOp module);
/// Replaces the `summary` ops of `module`.
void writeSummaries(ModuleOp module, const Summaries &summaries);

/// Null unless the channels of the layer's input are known.
const Summary *findInput(const Summaries &summaries,
                         const LayerWeights &weights);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_STATISTICS_SUMMARIES_H
