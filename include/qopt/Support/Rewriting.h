//===- Rewriting.h - Apply patterns in a given order ----------------------===//

#ifndef QOPT_SUPPORT_REWRITING_H
#define QOPT_SUPPORT_REWRITING_H

#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace mlir::qopt {

/// Offers each of `ops` to `patterns`, from the first to the last, under MLIR's
/// greedy driver. New ops are not offered, and nothing is folded. An op is
/// offered again when its operands change.
void applyPatternsInOrder(ArrayRef<Operation *> ops,
                          const FrozenRewritePatternSet &patterns);

/// Gives `heir` the discardable attributes of `op` that it lacks, but for those
/// of qopt's dialects and of `op`'s own, which describe `op` alone.
void inheritAttributes(Operation *heir, Operation *op);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_REWRITING_H
