//===- ChoosePrecisions.h - How each fused group is quantized -------------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_CHOOSEPRECISIONS_H
#define QOPT_LIB_QUANTIZATION_PREPARE_CHOOSEPRECISIONS_H

#include "Operands.h"
#include "Rules.h"

namespace mlir::qopt::quant_pattern {

/// The q/dq pairs that a fused group gets.
struct Precision {
  enum class Activations : uint8_t {
    Float,
    /// The inputs get parameters in each run, and the result stays in float.
    Dynamic,
    /// The inputs and the result have observers.
    Static,
    /// They have one observer, which is that of an input that another group has
    /// quantized.
    Shared,
  };

  struct Weight {
    OpOperand *use;
    QuantSpec spec;
    SmallVector<int64_t> scaleShape;
  };

  Operands operands;
  Activations activations = Activations::Float;
  QuantSpec activation = {};
  bool perToken = false;
  SmallVector<Weight, 1> weights = {};
};

/// For the groups that are quantized.
using Precisions = DenseMap<Operation *, Precision>;

/// Decides for each of `groups`, which are in the order they run, and explains
/// each op in a remark. Changes nothing.
FailureOr<Precisions>
choosePrecisions(ModuleOp module, ArrayRef<FusedOp> groups, const Rules &rules);

/// Whether an op other than a `summary` reads `value`.
bool isRead(Value value);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_CHOOSEPRECISIONS_H
