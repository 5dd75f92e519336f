//===- Passes.td - Ways into the nn dialect -------------------------------===//

#ifndef QOPT_IMPORT_PASSES_TD
#define QOPT_IMPORT_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaiseToNN : Pass<"raise-to-nn", "::mlir::ModuleOp"> {
  let summary = "Find the layers in linalg on tensors and in TOSA";
  let description = [{
    Turns ops on tensors into `nn` ops, and puts layers together again from
    primitives: those of `--nn-recompose`, and padding, a bias, a batch norm's
    arithmetic, the two halves of a clamp. A linalg op is read by its indexing maps
    and its body, whatever its name. `--quant-prepare` and `--xnn-partition` begin
    with this pass.

    Each dynamic dimension of a function's arguments gets a symbol, and the
    signature gets its sizes into its types. Immutable globals become constants,
    and calls that would hide a layer are inlined. Half floats are computed in `f32`.

    `quant.qcast`, `quant.dcast` and linalg ops that only quantize or dequantize
    become `quant_pattern` ops, and so does the rescaling of an integer layer.

    An op that is not raised stays as it is, and gets a remark in the category
    `raise-to-nn`.
  }];
  let options = [
    Option<"warnsOfNoLayer", "warn-of-no-layer", "bool", "false",
           "Warn, with the commonest reason, if ops stay and no layer has a weight">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::quant::QuantDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

def NNRecompose : Pass<"nn-recompose", "::mlir::ModuleOp"> {
  let summary = "Find the layers that a model writes in nn's primitives";
  let description = [{
    Finds layer, RMS and group norms, softmax, attention with its masks, rotary
    embeddings, GELU, bilinear resizes and transposed convolutions, whichever
    front end has written them. It lets attention read its tensors where they lie.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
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
