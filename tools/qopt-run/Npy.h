//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_NPY_H
#define QOPT_TOOLS_QOPT_RUN_NPY_H

#include "qopt/CodeGen/Executable.h"

namespace mlir::qopt {

/// Returns the elements of the array at `path`, in row-major order and this
/// machine's byte order. It must match `spec`, except that float64 is narrowed
/// to float32.
llvm::Expected<std::vector<char>> readNpy(StringRef path,
                                          const TensorSpec &spec);

llvm::Error writeNpy(StringRef path, const TensorSpec &spec,
                     ArrayRef<char> data);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_NPY_H
