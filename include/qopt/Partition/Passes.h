//===- Passes.h - The passes of the partitioner ---------------------------===//

#ifndef QOPT_PARTITION_PASSES_H
#define QOPT_PARTITION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Partition/Passes.h.inc"

/// Fails, with the choices, for a scope or a precision that does not exist.
llvm::Error checkOptions(const XNNMatchOptions &options);

/// Does what `--xnn-select-kernels` does.
/// Without `generates`, elementwise nodes stay on XNNPACK.
void selectKernels(ModuleOp module, bool generates);

} // namespace mlir::qopt::xnn

#endif // QOPT_PARTITION_PASSES_H
