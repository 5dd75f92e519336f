//===- Poles.h - Operands that must not be rounded to zero ----------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_POLES_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_POLES_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// The values whose zeros would make `op` give infinity, such as a divisor.
/// They include those that only ops which keep zeros lie after.
SmallVector<Value> findPoles(Operation *op);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_POLES_H
