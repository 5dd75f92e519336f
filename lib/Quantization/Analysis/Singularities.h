//===- Singularities.h - Operands that must not round to zero -------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_SINGULARITIES_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_SINGULARITIES_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// The unrounded values in which a zero makes the result of `op` infinite, such
/// as a divisor, and what that is the square root or the magnitude of.
SmallVector<Value> findSingularOperands(Operation *op);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_SINGULARITIES_H
