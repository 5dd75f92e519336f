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

def ConvertObserveToCalls : Pass<"convert-observe-to-calls", "::mlir::ModuleOp"> {
  let summary = "Turn `observe` ops into calls of the interface in `qopt-c/Observers.h`";
  let description = "Each call of a public function is one batch.";
  let options = [
    Option<"statistics", "statistics", "std::string", "\"statistics.json\"",
           "The file that is written after each batch">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::memref::MemRefDialect",
  ];
}

def QuantReport : Pass<"quant-report", "::mlir::ModuleOp"> {
  let summary = "Print what has become of each layer, as Python's report does";
  let description = [{
    It goes last, and takes the remarks of the whole pipeline for itself. It compiles
    a copy of a converted model, to tell which engine runs each layer on this
    processor. The report goes to the standard error.
  }];
}

#endif // QOPT_DRIVER_PASSES_TD
