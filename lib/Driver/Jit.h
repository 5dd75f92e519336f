//===- Jit.h - Load kernels into this process -----------------------------===//

#ifndef QOPT_LIB_DRIVER_JIT_H
#define QOPT_LIB_DRIVER_JIT_H

#include "qopt/CodeGen/Artifact.h"
#include "qopt/Runtime/Format/Files.h"

namespace mlir::qopt {

struct LoadedKernels {
  std::vector<qopt_runtime::Kernel> entries;
  /// Keeps the machine code loaded.
  std::shared_ptr<void> owner;
};

/// Compiles the kernels for the artifact's target, which this processor must
/// have.
llvm::Expected<LoadedKernels> loadKernels(const Artifact &artifact);

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_JIT_H
