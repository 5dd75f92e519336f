//===- Kernels.h - From loops to machine code -----------------------------===//

#ifndef QOPT_LIB_CODEGEN_KERNELS_H
#define QOPT_LIB_CODEGEN_KERNELS_H

#include "qopt/Runtime/Internal.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Replaces calls into libm, which do not vectorize, by polynomials.
LogicalResult expandMath(ModuleOp module);

/// LLVM bitcode for no processor in particular, with a table of the kernels of
/// `plan.kernel` ops.
llvm::Expected<std::string> translateKernels(ArrayRef<func::FuncOp> functions,
                                             size_t numSymbols);

/// An object file for x86-64-v`level`, or with 0 for any other processor of
/// this one's architecture.
llvm::Expected<std::string> compileKernels(StringRef bitcode, uint32_t level);

struct LoadedKernels {
  std::vector<qopt_runtime::Kernel> entries;
  /// Keeps the machine code loaded.
  std::shared_ptr<void> owner;
};

llvm::Expected<LoadedKernels> loadKernels(StringRef object);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_KERNELS_H
