//===- Integers.h - Layers that compute in integers -----------------------===//
//
// In nn, such a layer is a float layer between `dequantize` and `quantize`.
// Integer IR has lost its scales, and has only their ratios. So unknown scales
// are taken to be 1, a layer's sums become floats, and their rescaling a
// product, which then folds into the scales of the layer's weight.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_IMPORT_RAISE_INTEGERS_H
#define QOPT_LIB_IMPORT_RAISE_INTEGERS_H

#include "qopt/Import/NNBuilder.h"

namespace mlir::qopt {

/// A tensor of `i8`, less its zero point, as `floats / scale`.
struct Dequantized {
  Value floats;
  float scale = 1;
};

/// Takes the scale with which `bytes` were quantized, if that is known.
Dequantized dequantize(NNBuilder &b, Value bytes, int64_t zeroPoint,
                       bool isSigned = true);

/// The `dequantize` for `steps * scales`, if the steps are constant bytes in
/// floats, maybe less zero points; else null.
Value dequantizeWeight(NNBuilder &b, Value steps, Value scales);

/// The `i8` that is nearest to `floats / scale + zeroPoint`.
Value quantize(NNBuilder &b, Value floats, float scale, int64_t zeroPoint);

/// The `i8` for `steps`, if those are clamped to its range; else null.
Value quantizeClamped(NNBuilder &b, Value steps);

/// Clamps the result of a `quantize` before that; null for other `bytes`.
Value clampQuantized(NNBuilder &b, Value bytes, int64_t min, int64_t max);

/// Applies to `bytes` an op that commutes with dequantizing. `apply` also gets
/// the float that `number` stands for.
Value applyToFloats(NNBuilder &b, Value bytes, int64_t number,
                    function_ref<Value(Value, float)> apply);

/// `value * factor`, as a product only if that changes it.
Value scale(NNBuilder &b, Value value, float factor);

/// `value` in f32. For bytes, that is a `dequantize`.
Value toFloats(NNBuilder &b, Value value);

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISE_INTEGERS_H
