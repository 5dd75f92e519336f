//===- RaiseCasts.h - Find quantize and dequantize ------------------------===//

#ifndef QOPT_CONVERSION_RAISECASTS_H
#define QOPT_CONVERSION_RAISECASTS_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt {

/// Turns `quant.qcast`, `quant.dcast` and the linalg ops that only quantize or
/// dequantize into `quant_pattern` ops, within `root`. Returns whether it found
/// any. `raiseToNN` begins with this.
bool raiseCasts(Operation *root);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_RAISECASTS_H
