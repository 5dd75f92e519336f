//===- Pairs.h - Insert and remove unbound pairs --------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PAIRS_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PAIRS_H

#include "Placement.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// Creates the observers of `placement`, and the ops of each of its sites.
void insertPairs(ModuleOp module, const Placement &placement);

/// Lets the users of each unbound or dynamic pair read its float input, and
/// erases the pairs and their observers. `visit` first sees each `quantize`
/// of a static activation, with its input already in float.
LogicalResult removePairs(ModuleOp module,
                          function_ref<void(QuantizeOp, ObserverOp)> visit);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PAIRS_H
