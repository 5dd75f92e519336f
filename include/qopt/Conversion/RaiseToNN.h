//===- RaiseToNN.h - Find layers in linalg and TOSA -----------------------===//

#ifndef QOPT_CONVERSION_RAISETONN_H
#define QOPT_CONVERSION_RAISETONN_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt {

/// Does what `--raise-to-nn` does, within `root`. Fails if the data of a
/// weight is missing.
LogicalResult raiseToNN(Operation *root);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_RAISETONN_H
