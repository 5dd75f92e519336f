//===- CompileKernels.h - From loops to machine code ----------------------===//

#ifndef QOPT_LIB_CODEGEN_COMPILEKERNELS_H
#define QOPT_LIB_CODEGEN_COMPILEKERNELS_H

#include "qopt/Runtime/Runtime.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

struct Kernels {
  std::vector<QoptKernel> entries;
  /// Keeps the machine code loaded.
  std::shared_ptr<void> owner;
};

/// Compiles the kernels of `plan.kernel` ops for this processor.
llvm::Expected<Kernels> compileKernels(ArrayRef<func::FuncOp> functions);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_COMPILEKERNELS_H
