//===- Casts.h - The parts of raising casts -------------------------------===//

#ifndef QOPT_LIB_CONVERSION_RAISETONN_CASTS_H
#define QOPT_LIB_CONVERSION_RAISETONN_CASTS_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

namespace mlir::qopt {

/// A `quantize` or a `dequantize` that has yet to be built.
struct Cast {
  /// Gives floats for a tensor of `i8`, and else `i8`, which is a constant if
  /// `input` is one.
  Value build(OpBuilder &builder, Location loc, Value input) const;

  quant_pattern::BlockQParams params;
  quant_pattern::StorageAttr storage;
};

/// What `op` does to its first operand, if it is a linalg op that only rounds
/// or only dequantizes that, with constant parameters.
std::optional<Cast> matchLinalgCast(Operation *op);

/// Says why `op` stays as it is.
void explainNotRaised(Operation *op, StringRef reason);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_RAISETONN_CASTS_H
