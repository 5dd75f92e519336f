//===- Rounding.h - What the quantized ops share --------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_QUANTIZED_ROUNDING_H
#define QOPT_LIB_IMPORT_ONNX_QUANTIZED_ROUNDING_H

#include "Import/Onnx/Ops/Converters.h"

namespace mlir::qopt::onnx {

/// The signed bytes for `x`, if that has just been made of them; else null.
Value matchSigned(const Tensor &x);

Tensor quantize(const Tensor &input, const Tensor &scale, const Tensor &zero,
                DataType type, int64_t axis = 0, int64_t blockSize = 0);

/// `x` as a dynamic layer of qopt's reads it.
Tensor roundDynamically(const Tensor &x, const Sizes &blocks);

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_QUANTIZED_ROUNDING_H
