//===- Imported.h - Models that come quantized ----------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_IMPORTED_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_IMPORTED_H

#include "qopt/Config/Config.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// Upstream's casts count too, where they could not be raised.
bool hasCasts(ModuleOp module);

/// What `--quant-prepare` does in place of quantizing such a model again: it
/// explains each layer, and makes the casts fit the partitioner.
LogicalResult adoptCasts(ModuleOp module, const Config &config);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_IMPORTED_H
