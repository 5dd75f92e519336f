//===- QDQ.h - Helpers that raise q/dq ops --------------------------------===//

#ifndef QOPT_LIB_IMPORT_LINALG_QDQ_H
#define QOPT_LIB_IMPORT_LINALG_QDQ_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

namespace mlir::qopt {

/// A `quantize` or a `dequantize` that has yet to be built.
struct QDQ {
  /// Gives floats for a tensor of `i8`, and else `i8`, which is a constant if
  /// `input` is one.
  Value build(OpBuilder &builder, Location loc, Value input) const;

  quant_pattern::BlockQParams params;
  quant_pattern::StorageAttr storage;
};

/// What `op` does to its first operand, if it is a linalg op that only rounds
/// or only dequantizes that, with constant parameters.
std::optional<QDQ> matchLinalgQDQ(Operation *op);

/// Turns `quant.qcast`, `quant.dcast` and such linalg ops within `root` into
/// `quant_pattern` ops. Returns whether it found any.
bool raiseQDQ(Operation *root);

/// Says why `op` stays as it is.
void explainNotRaised(Operation *op, StringRef reason);

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_LINALG_QDQ_H
