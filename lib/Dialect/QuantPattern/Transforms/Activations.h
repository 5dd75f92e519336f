//===- Activations.h - What calibration saw of each value -----------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_ACTIVATIONS_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_ACTIVATIONS_H

#include "qopt/Config/Statistics.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/QuantPattern/Transforms/LayerWeights.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::quant_pattern {

struct ChannelStatistics {
  float min, max, mean, meanSquare;
};

/// A value that is rounded with static parameters.
struct Activation {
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
  /// The least magnitude of all.
  float least = 0;
  /// Empty if they are unknown.
  std::vector<ChannelStatistics> channels;
};

/// By the unrounded value.
using Activations = llvm::MapVector<Value, Activation>;

/// A value whose range is fixed, or comes from training, is known by its name
/// alone.
Activations findActivations(ModuleOp module, const Statistics &statistics);

/// Null unless the channels of the layer's input are known.
const Activation *findInput(const Activations &activations,
                            const LayerWeights &weights);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_ACTIVATIONS_H
