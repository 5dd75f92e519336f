//===- Channels.h - Values that share channels ----------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_CHANNELS_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_CHANNELS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::quant_pattern {

/// Values in which a channel can be scaled throughout, by changing only the
/// constants of the ops that make and read them. They are all unrounded.
struct ChannelClass {
  SmallVector<Value> values;
  /// Weighted layers and norms.
  SmallVector<Operation *> producers;
  SmallVector<nn::WeightedOpInterface> consumers;
};

struct Channels {
  explicit Channels(Operation *root);

  /// The dimension of the channels of each value that is in a class, or that
  /// weighted layers read along one dimension.
  DenseMap<Value, int64_t> axes;
  std::vector<ChannelClass> classes;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_CHANNELS_H
