//===- Digests.h - Tell one float model from another ----------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_DIGESTS_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_DIGESTS_H

#include "qopt/Config/Statistics.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The digests leave out shapes, so that statistics carry over to another batch
/// size. Stored statistics hold them, so they must stay the same in later
/// versions.
FailureOr<ModelDigests> digestModel(ModuleOp module);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_DIGESTS_H
