//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_NPY_H
#define QOPT_TOOLS_QOPT_RUN_NPY_H

#include "qopt/Driver/Samples.h"

namespace mlir::qopt {

/// The file must hold `type`, except that float64 is narrowed to float32.
llvm::Expected<Array> readNpy(StringRef path, QoptType type);

llvm::Error writeNpy(StringRef path, const QoptTensor &tensor);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_NPY_H
