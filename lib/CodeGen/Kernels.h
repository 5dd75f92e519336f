//===- Kernels.h - From loops to machine code -----------------------------===//

#ifndef QOPT_LIB_CODEGEN_KERNELS_H
#define QOPT_LIB_CODEGEN_KERNELS_H

#include "qopt/Runtime/Format/Files.h"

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

/// A shared library, for the architecture of `object`. This resets LLVM's
/// command-line options.
llvm::Expected<std::string> linkKernels(StringRef object);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_KERNELS_H
