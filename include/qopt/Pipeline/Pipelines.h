//===- Pipelines.h - The order of the passes ------------------------------===//

#ifndef QOPT_PIPELINE_PIPELINES_H
#define QOPT_PIPELINE_PIPELINES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Brings the delegates into the form that XNNPACK runs, and guards them.
void buildLowerDelegatesPipeline(OpPassManager &pm);

/// From a model with bound observers to the input of code generation.
void buildLowerToPlanPipeline(OpPassManager &pm);

/// From a model with bound observers to its reference computation in linalg.
void buildReferencePipeline(OpPassManager &pm);

/// The same in upstream's dialects alone, with all else left as it is.
void buildLowerToUpstreamPipeline(OpPassManager &pm);

/// From a prepared model to a partitioned float model, which gathers statistics
/// if `observe` is set.
void buildFloatPipeline(OpPassManager &pm, bool observe);

/// Runs the passes that `build` adds, and returns their diagnostics on failure.
llvm::Error runPasses(ModuleOp module,
                      function_ref<void(OpPassManager &)> build);

} // namespace mlir::qopt

#endif // QOPT_PIPELINE_PIPELINES_H
