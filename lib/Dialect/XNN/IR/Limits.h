//===- Limits.h - Checks that many nodes share ----------------------------===//

#ifndef QOPT_LIB_DIALECT_XNN_IR_LIMITS_H
#define QOPT_LIB_DIALECT_XNN_IR_LIMITS_H

#include "qopt/Dialect/XNN/IR/XNNOps.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt::xnn {

inline bool isQuantized(Value value) {
  return isa<quant::QuantizedType>(getElementTypeOrSelf(value));
}

inline float getScale(Value activation) {
  return static_cast<float>(
      cast<quant::UniformQuantizedType>(getElementTypeOrSelf(activation))
          .getScale());
}

inline bool isSignedByte(quant::QuantizedType type) {
  return type.isSigned() && type.getStorageTypeIntegralWidth() == 8 &&
         type.getExpressedType().isF32();
}

/// `ratio`, which the message calls `what`, lies in [2^minLog2, 2^maxLog2).
llvm::Error checkRatio(StringRef what, float ratio, int minLog2, int maxLog2);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_DIALECT_XNN_IR_LIMITS_H
