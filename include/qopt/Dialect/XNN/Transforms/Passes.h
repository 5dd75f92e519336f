//===- Passes.h - Passes on delegates -------------------------------------===//

#ifndef QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H
#define QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"

/// Fails, with the choices, for a scope or a precision that does not exist.
llvm::Error checkOptions(const XNNPartitionOptions &options);

/// Adds `--xnn-partition`, with the options that it last had on `module`.
LogicalResult addRecordedPartition(OpPassManager &pm, ModuleOp module);

/// Inlines and erases every delegate. Fails if one has been lowered to `xnn`.
LogicalResult inlineDelegates(ModuleOp module);

} // namespace mlir::qopt::xnn

#endif // QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H
