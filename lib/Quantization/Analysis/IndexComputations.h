//===- IndexComputations.h - Floats that become indices -------------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_INDEXCOMPUTATIONS_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_INDEXCOMPUTATIONS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The floats that are cast to integers of 32 bits or more, and the arithmetic
/// before them, back to the result of a layer or an activation.
SmallVector<Value> findIndexComputations(ModuleOp module);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_INDEXCOMPUTATIONS_H
