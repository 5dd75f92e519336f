//===- Passes.td - The passes of the quantizer ----------------------------===//

#ifndef QOPT_QUANTIZATION_PASSES_TD
#define QOPT_QUANTIZATION_PASSES_TD

include "mlir/Pass/PassBase.td"

class QuantPass<string flag> : Pass<flag, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
  ];
}

//===----------------------------------------------------------------------===//
// Preparing
//===----------------------------------------------------------------------===//

def QuantFingerprint : QuantPass<"quant-fingerprint"> {
  let summary = "Record the digests that tie statistics to the float model";
}

def QuantConfigure : QuantPass<"quant-configure"> {
  let summary = "Record the config and the backend in the module";
  let description = [{
    The later passes read them there. A rule or a pattern that names nothing in
    the model is an error.
  }];
  let options = [
    Option<"recipe", "recipe", "std::string", "", "How to quantize every op">,
    Option<"configPath", "config", "std::string", "",
           "A YAML or JSON file with rules, in place of a recipe">,
    Option<"backendName", "backend", "std::string", [{"xnnpack"}],
           "What can be fused and quantized: xnnpack, executorch or a YAML file">,
  ];
}

def QuantAdoptQDQ : QuantPass<"quant-adopt-qdq"> {
  let summary = "Take a model that is already quantized as it is";
  let description = [{
    If the module has q/dq ops, this brings them next to their layers, gives each
    layer a remark with the rule `imported`, and removes the config, so that no
    later pass adds any.
  }];
}

def QuantFuse : QuantPass<"quant-fuse"> {
  let summary = "Group the ops that are quantized as one";
  let description = [{
    Applies the backend's fusion and quantization patterns from the last op to the
    first, and wraps each match in a `quant_pattern.fused`. A fusion may first fold
    some of its ops. A layer that nothing matches is a group without a pattern.

    Before that, with a recipe and a backend that `guards_accuracy`, a factor or an
    offset for each channel is folded into the conv or linear before it.
  }];
  let options = [
    Option<"foldAffine", "fold-affine", "bool", "true",
           "Fold factors and offsets into layers; training needs them apart">,
  ];
}

def QuantInsertQDQ : QuantPass<"quant-insert-qdq"> {
  let summary = "Put q/dq pairs around each fused group, as its qconfig says";
  let description = [{
    The pairs go on the inputs, the weight and the result. Their parameters come
    from observers, which are not bound yet, so the model still computes what it did.

    Every layer gets a remark in the category `quant-prepare`, with the rule that
    chose its qconfig and, if it stays in float, the reason.

    With `spare` and a backend that `guards_accuracy`, a recipe rounds only the inputs
    of convs and linears, and the cheap ops that lie wholly between static ones.
    Its ranges then clip nothing that calibration saw.
  }];
  let options = [
    Option<"spare", "spare", "bool", "false", "Round only where that pays">,
  ];
}

def QuantShareObservers : QuantPass<"quant-share-observers"> {
  let summary = "Merge the observers around each group that `shares`";
  let description = "The observer that came first stays.";
}

def QuantInlineFused : QuantPass<"quant-inline-fused"> {
  let summary = "Replace each fused group by its ops";
  let description = [{
    From here on, ops are fused where no q/dq pair lies between them. If nothing
    is quantized, the digests and the config go too.
  }];
}

def QuantPrintQConfigs : QuantPass<"quant-print-qconfigs"> {
  let summary = "Print the qconfig of each op, with the rule that decides it";
  let description = [{
    Prints comments to standard output: the config as one table, and then each
    op on its own, before any fusion.
  }];
  let options = [
    Option<"configPath", "config", "std::string", [{"int8-static"}],
           "A YAML or JSON file with rules, or a recipe">,
  ];
}

//===----------------------------------------------------------------------===//
// Calibrating
//===----------------------------------------------------------------------===//

def QuantInsertObserve : QuantPass<"quant-insert-observe"> {
  let summary = "Turn a prepared graph into the float graph that calibrates it";
  let description = [{
    Removes the observers with their q/dq pairs, and the dynamic pairs. An
    `observe` op takes the place of each `quantize` that needs statistics.
  }];
  let options = [
    Option<"observe", "observe", "bool", "true",
           "Insert observe ops; without them, the graph only runs in float">,
  ];
}

def QuantLoadStatistics : QuantPass<"quant-load-statistics"> {
  let summary = "Read the statistics for the passes that follow";
  let description = [{
    They are too large for the IR, so they last only until the pass manager ends.
    Those of another model are an error.
  }];
  let options = [
    ListOption<"statisticsPaths", "statistics", "std::string",
               "The files that calibration wrote, which are merged">,
  ];
}

def QuantSummarize : QuantPass<"quant-summarize"> {
  let summary = "Give each observed value a `summary` of its statistics";
  let description = [{
    It does so only with a backend that `guards_accuracy`. Without summaries,
    nothing is equalized, guarded or corrected.
  }];
}

//===----------------------------------------------------------------------===//
// Converting
//===----------------------------------------------------------------------===//

def QuantNarrowConfig : QuantPass<"quant-narrow-config"> {
  let summary = "Record a config that returns some ops to float";
  let description = [{
    It must be the one that prepared the model, except that rules may say `none`.
    It takes effect when the q/dq pairs are placed again.
  }];
  let options = [
    Option<"configPath", "config", "std::string", "", "A YAML or JSON file">,
  ];
}

def QuantRemoveQDQ : QuantPass<"quant-remove-qdq"> {
  let summary = "Remove the unbound and the dynamic q/dq pairs, to place them again";
  let description = "Each observed value keeps its name, in a `summary`.";
}

def QuantEqualize : QuantPass<"quant-equalize"> {
  let summary = "Even out the channels of values that have one scale";
  let description = [{
    Scales small channels up, within the range that their value already has, and
    the weights that read them down. In float the model computes the same.
  }];
}

def QuantGuard : QuantPass<"quant-guard"> {
  let summary = "Mark the values that 8 bits would flatten as `sensitive`";
  let description = "The marks take effect when the q/dq pairs are placed again.";
}

def QuantEqualizeInputs : QuantPass<"quant-equalize-inputs"> {
  let summary = "Even out the channels of a layer's input, across any activation";
  let description = [{
    Where that gains much, it multiplies the channels just before their `quantize`,
    and divides the weights that read them. The layer before a ReLU6 takes the
    factors itself, with no `mul`.
  }];
}

def QuantBind : QuantPass<"quant-bind"> {
  let summary = "Replace each `qparams` by constants";
  let description = [{
    Weights are observed here, and activations need statistics. The scale of a
    weight is raised where the bias would not fit 32 bits, or the layer's rescaling
    would underflow. The observers go.
  }];
  let options = [
    Option<"searchScales", "search-scales", "bool", "true",
           "Give 4-bit weights the scales that round them best, if the backend guards accuracy">,
  ];
}

def QuantRoundWeights : QuantPass<"quant-round-weights"> {
  let summary = "Choose the integers of each int8 weight with care";
  let description = [{
    If the backend guards accuracy, this pass departs from rounding to the nearest:

    - Where a layer's input has a summary, the errors of a conv's taps are made to
      cancel, and the mean error is taken out of the bias.
    - Under a recipe, a short row gets the scale that rounds it best.
    - Under a recipe, a weight that multiplies many int8 rows is fitted to the
      longest chains whose noise is small beside the layer's own. AVX2 can then add
      its products in 16 bits.
  }];
}

def QuantFoldWeights : QuantPass<"quant-fold-weights"> {
  let summary = "Replace each `quantize` of a constant by its result";
  let description = "The summaries, the digests and the config go.";
}

//===----------------------------------------------------------------------===//
// Annotating
//===----------------------------------------------------------------------===//

def QuantWriteEncodings : QuantPass<"quant-write-encodings"> {
  let summary = "Write encodings on ops, for back ends that read attributes";
  let description = [{
    Gives the producer of each quantized value its `#quant_pattern.encoding`, and
    a `#quant_pattern.requantize` for each user that reads it in other parameters.
    A `dequantize` of a constant becomes a float constant with an encoding. A value
    that has an encoding keeps it, so a second run changes nothing.

    Observers must be bound. Q/dq ops that no annotation can describe stay, with a
    remark in the category `quant-annotate`.
  }];
  let options = [
    Option<"skipAdvancedRequant", "skip-advanced-requant", "bool", "false",
           "Ask to requantize only where the storage type changes">,
    Option<"removeQDQ", "remove-qdq", "bool", "false",
           "Remove the q/dq pairs, which leaves a float graph">,
  ];
}

#endif // QOPT_QUANTIZATION_PASSES_TD
