//===- Statistics.h - What calibration saw --------------------------------===//

#ifndef QOPT_QUANTIZATION_STATISTICS_H
#define QOPT_QUANTIZATION_STATISTICS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <map>
#include <string>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace mlir::qopt {

/// A running average of the range of each batch.
struct MovingAverage {
  /// The weight of the latest batch.
  float rate;
  float min, max;
};

/// The elements of one channel of a value. Sums in `double` of each batch's
/// sums in `float` are nearly always exact, so they do not depend on the order
/// of the batches.
struct ChannelSums {
  float min, max;
  double sum, sumOfSquares;
};

/// The elements that one value of the model took.
struct ValueStatistics {
  /// Adds the range and the counts of `other`, but not its average or its
  /// channels.
  void include(const ValueStatistics &other);
  float min = 0;
  float max = 0;
  /// Counts of values, by the upper 16 bits of their `f32` encoding. Such bins
  /// need no range in advance, and are all under 1% of their value wide.
  std::map<uint16_t, uint64_t> histogram;
  std::optional<MovingAverage> average;
  /// Empty if they are unknown. Each has seen `channelCount` elements.
  std::vector<ChannelSums> channels;
  uint64_t channelCount = 0;
};

/// What ties statistics to their float model. Either may be empty, and then
/// matches any other.
struct ModelDigests {
  /// Those that `--quant-prepare` has recorded in `module`.
  static ModelDigests getRecorded(ModuleOp module);

  /// Fails if statistics with these digests are not of the model `wanted`.
  llvm::Error checkAreOf(const ModelDigests &wanted) const;

  /// Of the kinds of its layers, and their constants. It decides only where a
  /// `graph` is missing. Emptying this one sets the other aside too.
  std::string layers;
  /// Of the source model's wiring, attributes and weights. Version 1 lacks it.
  std::string graph;
};

/// The result of calibration. docs/quantization.md describes its file.
struct Statistics {
  /// Merges the files.
  static llvm::Expected<Statistics> load(ArrayRef<std::string> paths);
  llvm::Error save(StringRef path) const;

  /// Adds the batches of `other`. If that fails, nothing has changed.
  llvm::Error merge(const Statistics &other);

  ModelDigests model;
  uint64_t batches = 0;
  std::map<std::string, ValueStatistics, std::less<>> values;
};

} // namespace mlir::qopt

#endif // QOPT_QUANTIZATION_STATISTICS_H
