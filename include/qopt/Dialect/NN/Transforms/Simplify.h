//===- Simplify.h - Folds before quantization -----------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H
#define QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::nn {

/// Erases the ops within `root` whose results are unused, in linear time.
void eraseDeadOps(Operation *root);

/// Folds data movement and elementwise ops on constants, removes ops that
/// change nothing, and folds each batch norm into the layer that only it reads.
/// Constants are never changed in place, since other layers may share them.
LogicalResult simplify(Operation *root);

/// Gives every layer within `root` an origin with a name of its own.
void nameLayers(Operation *root);

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H
