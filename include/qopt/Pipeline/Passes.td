//===- Passes.td - Passes that only pipelines need ------------------------===//

#ifndef QOPT_PIPELINE_PASSES_TD
#define QOPT_PIPELINE_PASSES_TD

include "mlir/Pass/PassBase.td"

def QoptCheckUnpartitioned : Pass<"qopt-check-unpartitioned", "::mlir::ModuleOp"> {
  let summary = "Fail if the module has delegates";
}

def QoptRecordPartition : Pass<"qopt-record-partition", "::mlir::ModuleOp"> {
  let summary = "Keep the module's `xnn.options` up to date";
  let description = [{
    With `options`, it records those. With `mark`, it gives a module with delegates
    empty options if it has none, so that `--qopt-partition-again` knows of them.
    With `forget`, it removes the record.
  }];
  let options = [
    Option<"recorded", "options", "std::string", "", "The options of --xnn-partition">,
    Option<"mark", "mark", "bool", "false", "Record that the module has delegates">,
    Option<"forget", "forget", "bool", "false", "Remove the record">,
  ];
  let dependentDialects = ["::mlir::qopt::xnn::XNNDialect"];
}

def QoptPartitionAgain : Pass<"qopt-partition-again", "::mlir::ModuleOp"> {
  let summary = "Run `--xnn-partition` with the recorded options, if there are any";
}

def QoptPlaceAgain : Pass<"qopt-place-again", "::mlir::ModuleOp"> {
  let summary = "Place the q/dq pairs again where they pay, if the backend guards accuracy";
  let options = [
    Option<"ifSensitive", "if-sensitive", "bool", "false",
           "Do so only if a value is marked as sensitive">,
  ];
}

#endif // QOPT_PIPELINE_PASSES_TD
