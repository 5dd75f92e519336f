//===- RunPasses.h - Run a pipeline for a library user --------------------===//

#ifndef QOPT_SUPPORT_RUNPASSES_H
#define QOPT_SUPPORT_RUNPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Runs the passes that `build` adds, and returns their diagnostics on failure.
llvm::Error runPasses(ModuleOp module,
                      function_ref<void(OpPassManager &)> build);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_RUNPASSES_H
