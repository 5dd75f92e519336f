//===- Lowering.h - One op between q/dq ops, in integers ------------------===//

#ifndef QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_LOWERING_H
#define QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_LOWERING_H

#include "IntegerBuilder.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

namespace mlir::qopt {

/// Signed bytes with one constant scale and zero point.
struct Bytes {
  /// Those that `floats` is the `dequantize` of.
  static std::optional<Bytes> match(Value floats);

  Value value;
  double scale;
  int32_t zeroPoint;
};

/// The `quantize` that alone reads a value, maybe after a clamp.
struct Destination {
  static std::optional<Destination> match(Value floats);

  /// Takes integers of which one stands for each of `units` to these bytes.
  std::optional<Rescaling> getRescaling(ArrayRef<double> units,
                                        int32_t inputZeroPoint = 0) const;
  int32_t quantize(float value) const;

  quant_pattern::QuantizeOp op;
  double scale;
  int32_t zeroPoint, min, max;
};

/// The bytes for `to`; or else the float result, and `to` is reset. Null if the
/// layer must stay in float.
Value lowerLayer(NNBuilder &b, const IntegerBuilder &target,
                 nn::WeightedOpInterface layer, std::optional<Destination> &to,
                 bool keepsEncodings);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_LOWERING_H
