//===- Passes.td - Passes that need the runtime ---------------------------===//

#ifndef QOPT_DRIVER_PASSES_TD
#define QOPT_DRIVER_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertXNNToRuntimeCalls : Pass<"convert-xnn-to-runtime-calls", "::mlir::ModuleOp"> {
  let summary = "Turn delegates into calls of the runtime library";
  let description = [{
    The plan and the weights of each delegate become two constant globals. Each
    call hands its buffers to `libQoptRuntime`, which loads the delegate when it
    first runs on a thread. `--convert-nn-to-xnn` must have run.
  }];
  let options = [
    Option<"threads", "threads", "unsigned", "1",
           "How many threads each delegate runs on; 0 for one a processor">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::plan::PlanDialect",
  ];
}

#endif // QOPT_DRIVER_PASSES_TD
