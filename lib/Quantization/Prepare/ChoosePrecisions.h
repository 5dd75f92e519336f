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
    /// The inputs have observers, and so has the result if it is rounded.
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

  bool hasStaticInputs() const {
    return activations == Activations::Static ||
           activations == Activations::Shared;
  }

  Operands operands;
  Activations activations = Activations::Float;
  QuantSpec activation = {};
  /// For dynamic inputs. The token of a conv is an image, unless it is a pixel.
  bool perToken = false, perPixel = false;
  /// Only a static group with a weight can leave its result in float.
  bool roundsResult = false;
  /// Its rule asks for just these pairs, whether they pay or not.
  bool isForced = true;
  SmallVector<Weight, 1> weights = {};
};

/// For the groups that are quantized.
using Precisions = DenseMap<Operation *, Precision>;

/// Decides for each of `groups`, which are in the order they run, and explains
/// each op in a remark. Changes nothing. If `spares` is set, a recipe rounds
/// only where that pays.
FailureOr<Precisions> choosePrecisions(ModuleOp module,
                                       ArrayRef<FusedOp> groups,
                                       const Rules &rules, bool spares);

/// Whether an op other than a `summary` reads `value`.
bool isRead(Value value);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_CHOOSEPRECISIONS_H
