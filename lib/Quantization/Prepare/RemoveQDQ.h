//===- RemoveQDQ.h - Remove unbound q/dq pairs ----------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_REMOVEQDQ_H
#define QOPT_LIB_QUANTIZATION_PREPARE_REMOVEQDQ_H

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// Lets the users of each unbound or dynamic pair read its float input, and
/// erases the pairs and their observers. `visit` first sees each `quantize`
/// of an activation with a name, with its input already in float. A dynamic one
/// has no observer.
LogicalResult removePairs(ModuleOp module,
                          function_ref<void(QuantizeOp, ObserverOp)> visit);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_REMOVEQDQ_H
