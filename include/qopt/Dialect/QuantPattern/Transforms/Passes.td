//===- Passes.td - Quantization passes ------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def QuantPrepare : Pass<"quant-prepare", "::mlir::ModuleOp"> {
  let summary = "Fold, fuse, and place quantize and dequantize on observers";
  let description = [{
    Raises linalg and TOSA, folds what depends on constants alone, applies the backend's fusion and
    quantization patterns from the last op to the first, and puts a `quantize`
    and `dequantize` pair on the inputs, weight and result of each match, as its
    qconfig says. Their parameters come from observers, which are not bound yet,
    so the result still computes what the input did.

    A model that is already quantized keeps its casts and gets no new ones, whatever
    the recipe. Its layers have the rule `imported`.

    Every layer gets a remark in the category `quant-prepare`, with the rule
    that chose its qconfig and, if it stays in float, the reason.
  }];
  let options = [
    Option<"recipe", "recipe", "std::string", "",
           "How to quantize every op: int8-static (the default), int8-dynamic, "
           "int4-dynamic, fp16-dynamic, int8-weight-only, int4-weight-only or fp32">,
    Option<"configPath", "config", "std::string", "",
           "A YAML or JSON file with rules, in place of a recipe">,
    Option<"backendName", "backend", "std::string", [{"xnnpack"}],
           "What can be fused and quantized: xnnpack, executorch or a YAML file">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

def QuantPrintConfig : Pass<"quant-print-config", "::mlir::ModuleOp"> {
  let summary = "Print the qconfig of each op, with the rule that decides it";
  let description = [{
    Prints comments to standard output: the config as one table, and then each
    op on its own, before any fusion. It raises linalg and TOSA first.
  }];
  let options = [
    Option<"configPath", "config", "std::string", [{"int8-static"}],
           "A YAML or JSON file with rules, or a recipe">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

def QuantInstrument : Pass<"quant-instrument", "::mlir::ModuleOp"> {
  let summary = "Turn a prepared graph into the float graph that calibrates it";
  let description = [{
    Removes the observers with their `quantize` and `dequantize` pairs, and the
    dynamic pairs, and inlines the delegates. An `observe` op takes the place of
    each `quantize` that needs statistics.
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

    A `config` returns ops to float, with no new calibration. It must be the one
    that prepared the model, except that rules may say `none`.

    With a backend that `guards_accuracy`, as `xnnpack` does, two more steps run.
    `guard` leaves in float the activations that 8 bits would flatten, and explains
    each in a remark. `refine` equalizes channels, corrects biases for the rounding
    of weights, and searches the scales of 4-bit weights.

    Some of XNNPACK's limits depend on the scales. So if the module has
    delegates, they are inlined first and the result is partitioned again, with
    the same options.
  }];
  let options = [
    ListOption<"statisticsPaths", "statistics", "std::string",
               "The files that calibration wrote, which are merged">,
    Option<"configPath", "config", "std::string", "",
           "A YAML or JSON file whose rules return ops to float">,
    Option<"guard", "guard", "bool", "true",
           "Leave in float the activations that 8 bits would flatten">,
    Option<"refine", "refine", "bool", "true",
           "Adjust weights, biases and scales so that they round better">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

def QuantAnnotate : Pass<"quant-annotate", "::mlir::ModuleOp"> {
  let summary = "Write encodings on ops, for back ends that read attributes";
  let description = [{
    Gives the producer of each quantized value its `#quant_pattern.encoding`, and
    a `#quant_pattern.requantize` for each user that reads it in other parameters.
    A `dequantize` of a constant becomes a float constant with an encoding. A value
    that has an encoding keeps it, so a second run changes nothing.

    Observers must be bound. Delegates are inlined first, and `quant.qcast` and
    `quant.dcast` are raised. Casts that no annotation can describe stay, with a
    remark in the category `quant-annotate`.
  }];
  let options = [
    Option<"skipAdvancedRequant", "skip-advanced-requant", "bool", "false",
           "Ask to requantize only where the storage type changes">,
    Option<"removeCasts", "remove-casts", "bool", "false",
           "Remove the quantize and dequantize pairs, which leaves a float graph">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_TD
