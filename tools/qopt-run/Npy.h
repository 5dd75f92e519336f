//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_NPY_H
#define QOPT_TOOLS_QOPT_RUN_NPY_H

#include "qopt/Runtime/Runtime.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::qopt {

/// Elements in row-major order and this machine's byte order.
struct Array {
  QoptTensor view() const {
    return {nullptr, type, shape.size(), shape.data(), data.data()};
  }

  QoptType type = QoptFloat32;
  std::vector<int64_t> shape;
  std::vector<char> data;
};

/// The file must hold `type`, except that float64 is narrowed to float32.
llvm::Expected<Array> readNpy(StringRef path, QoptType type);

llvm::Error writeNpy(StringRef path, const QoptTensor &tensor);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_NPY_H
