//===- Passes.td - Ways into the nn dialect -------------------------------===//

#ifndef QOPT_IMPORT_PASSES_TD
#define QOPT_IMPORT_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseToNN : Pass<"raise-to-nn", "::mlir::ModuleOp"> {
  let summary = "Find the layers in linalg on tensors and in TOSA";
  let description = [{
    Turns ops on `f32` tensors of static shape into `nn` ops, and puts layers
    together again from primitives: padding, a bias, a batch norm's arithmetic,
    the two halves of a clamp. A linalg op is read by its indexing maps and its
    body, whatever its name. `--quant-prepare` and `--xnn-partition` begin with
    this pass.

    `quant.qcast`, `quant.dcast` and linalg ops that only quantize or dequantize
    become `quant_pattern` ops.

    An op that is not raised stays as it is, and gets a remark in the category
    `raise-to-nn`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

def RaiseQDQ : Pass<"raise-qdq", "::mlir::ModuleOp"> {
  let summary = "Raise only the ops that quantize or dequantize";
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

#endif // QOPT_IMPORT_PASSES_TD
