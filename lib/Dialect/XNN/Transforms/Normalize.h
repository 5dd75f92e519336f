//===- Normalize.h - Forms that XNNPACK can take --------------------------===//

#ifndef QOPT_LIB_DIALECT_XNN_TRANSFORMS_NORMALIZE_H
#define QOPT_LIB_DIALECT_XNN_TRANSFORMS_NORMALIZE_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::xnn {

/// Rewrites the casts within `root` without changing what it computes: u8 with
/// a constant zero point becomes i8, and a quantized constant is permuted
/// before it is dequantized.
void normalizeCasts(Operation *root);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_DIALECT_XNN_TRANSFORMS_NORMALIZE_H
