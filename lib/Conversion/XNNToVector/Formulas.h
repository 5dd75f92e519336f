//===- Formulas.h - Each elementwise node, on vectors ---------------------===//

#ifndef QOPT_LIB_CONVERSION_XNNTOVECTOR_FORMULAS_H
#define QOPT_LIB_CONVERSION_XNNTOVECTOR_FORMULAS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::qopt::xnn {

/// Builds arithmetic on vectors of floats. NaN passes through all of it, except
/// where it is quantized.
class Formulas {
public:
  /// `getNumber` gives a scalar that differs from layer to layer.
  Formulas(ImplicitLocOpBuilder &b, int64_t lanes,
           function_ref<Value(float)> getNumber)
      : b(b), floats(VectorType::get(lanes, b.getF32Type())),
        getNumber(getNumber) {}

  /// The result of `node`. It and the operands are as their buffers store them.
  Value compute(Operation *node, ValueRange operands);

private:
  Value constant(float value);
  Value parameter(float value);
  Value add(Value x, Value y);
  Value mul(Value x, Value y);
  Value multiplyAdd(Value x, Value y, Value z);
  Value atLeast(Value x, Value bound);
  Value atMost(Value x, Value bound);
  Value polynomial(Value x, ArrayRef<float> coefficients);
  Value exp2(Value x);
  Value gelu(Value x);
  Value unary(Operation *node, Value x);
  Value dequantize(Value stored, Value operand);
  Value round(Operation *node, Value steps);
  Value addBytes(Operation *node, ValueRange stored);

  ImplicitLocOpBuilder &b;
  VectorType floats;
  function_ref<Value(float)> getNumber;
};

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_CONVERSION_XNNTOVECTOR_FORMULAS_H
