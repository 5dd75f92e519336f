//===- Passes.td - Quantization passes ------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def QuantPrepare : Pass<"quant-prepare", "::mlir::ModuleOp"> {
  let summary = "Fold, fuse, and place quantize and dequantize on observers";
  let description = [{
    Folds each batch norm into the conv or linear before it, matches the
    backend's patterns from the last op to the first, and puts a `quantize` and
    `dequantize` pair on the inputs, weight and result of each match. Their
    parameters come from observers, which are not bound yet, so the result still
    computes what the input did.

    Every layer gets a remark in the category `quant-prepare`, with the rule
    that chose its qconfig and, if it stays in float, the reason.
  }];
  let options = [
    Option<"recipe", "recipe", "std::string", [{"int8-static"}],
           "How to quantize: int8-static or fp32">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

def QuantInstrument : Pass<"quant-instrument", "::mlir::ModuleOp"> {
  let summary = "Turn a prepared graph into the float graph that calibrates it";
  let description = [{
    Removes the observers with their `quantize` and `dequantize` pairs, and
    inlines the delegates. An `observe` op takes the place of each `quantize` of
    a value that is not constant.
  }];
  let options = [
    Option<"observe", "observe", "bool", "true",
           "Insert observe ops; without them, the graph only runs in float">,
  ];
}

def QuantConvert : Pass<"quant-convert", "::mlir::ModuleOp"> {
  let summary = "Bind the observers' parameters, and quantize the weights";
  let description = [{
    Replaces each `qparams` by constants, and each `quantize` of a constant by
    its result. Weights are observed here; activations need the statistics that
    `qopt-run --calibrate` writes. The scale of a weight is raised where the
    bias would not fit 32 bits, or the layer's rescaling would underflow.

    Some of XNNPACK's limits depend on the scales. So if the module has
    delegates, they are inlined first and the result is partitioned again.
  }];
  let options = [
    Option<"statisticsPath", "statistics", "std::string", "",
           "The file that calibration wrote">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD
