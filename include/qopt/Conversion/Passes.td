//===- Passes.td - Lowerings ----------------------------------------------===//

#ifndef QOPT_CONVERSION_PASSES_TD
#define QOPT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertMatchesToXNN : Pass<"convert-matches-to-xnn", "::mlir::ModuleOp"> {
  let summary = "Lower the matches within delegates to the xnn dialect";
  let description = [{
    Folds `dequantize` and `quantize` into the types of the ops between them,
    reorders filters, and quantizes each bias for its layer. Every observer must
    be bound. The functions keep their types.
  }];
  let dependentDialects = [
    "::mlir::quant::QuantDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

defvar linalgDialects = [
  "::mlir::arith::ArithDialect",
  "::mlir::linalg::LinalgDialect",
  "::mlir::math::MathDialect",
  "::mlir::qopt::nn::NNDialect",
  "::mlir::tensor::TensorDialect",
];

def ConvertNNToLinalg : Pass<"convert-nn-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower the nn ops outside delegates to linalg on tensors";
  let description = "All sizes must be known.";
  let options = [
    Option<"keepAttention", "keep-attention", "bool", "false",
           "Leave attention to the runtime's own kernel">,
    Option<"keepConvs", "keep-convs", "bool", "false",
           "Leave the convs that `plan.conv` can take">,
  ];
  let dependentDialects = !listconcat(linalgDialects, ["::mlir::scf::SCFDialect"]);
}

def ConvertQuantPatternToLinalg
    : Pass<"convert-quant-pattern-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower the quantization ops outside delegates to linalg";
  let description = [{
    Lowers `quantize`, `dequantize` and `choose_qparams`. All sizes must be
    known, and every observer bound.
  }];
  let dependentDialects = linalgDialects;
}

def DecomposeHostOps : Pass<"decompose-host-ops", "::mlir::ModuleOp"> {
  let summary = "Turn ops that cannot be bufferized into ones that can";
  let description = [{
    Lowers `linalg.pack`, `linalg.unpack`, TOSA's transposed convolution, and any op
    with upstream's `AggregatedOpInterface`, such as a softmax or a plugin's layer.
    A `cf.assert` between the ops on tensors becomes a check that ends the run.
  }];
  let dependentDialects = !listconcat(linalgDialects, [
    "::mlir::affine::AffineDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tosa::TosaDialect",
  ]);
}

defvar encodingsOption = Option<"keepsEncodings", "keep-encodings", "bool", "false",
    "Give each tensor of integers its `qopt.encoding`">;

def ConvertQuantizedToLinalg : Pass<"convert-quantized-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Compute the ops between q/dq ops in integers, with linalg";
  let description = [{
    A layer with a quantized input and weight becomes a contraction of `i8` into
    `i32`, and a rescaling in fixed point. Sums, products, means, pools, clamps and
    data movement between q/dq ops become integer ops too, and an activation a
    table. Each is within one step of what its q/dq ops give. All else stays.
  }];
  let options = [encodingsOption];
  let dependentDialects = !listconcat(linalgDialects, ["::mlir::quant::QuantDialect"]);
}

def ConvertQuantizedToTosa : Pass<"convert-quantized-to-tosa", "::mlir::ModuleOp"> {
  let summary = "Compute the ops between q/dq ops in integers, with TOSA";
  let description = [{
    As `--convert-quantized-to-linalg`, for static shapes and static parameters.
  }];
  let options = [encodingsOption];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tosa::TosaDialect",
                           "::mlir::qopt::nn::NNDialect", "::mlir::quant::QuantDialect"];
}

def ConvertNNToTosa : Pass<"convert-nn-to-tosa", "::mlir::ModuleOp"> {
  let summary = "Lower nn's ops and q/dq ops to TOSA, where that has them";
  let description = [{
    Takes static shapes. Transposes then move on until they cancel. An op that stays
    gets a remark in the category `convert-nn-to-tosa`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::qopt::nn::NNDialect",
                           "::mlir::tosa::TosaDialect"];
}

def ConvertEncodingsToTypes : Pass<"convert-encodings-to-types", "::mlir::ModuleOp"> {
  let summary = "Turn each `qopt.encoding` into a cast to that type and back";
  let dependentDialects = ["::mlir::quant::QuantDialect"];
}

def ConvertRestToUpstream : Pass<"convert-rest-to-upstream", "::mlir::ModuleOp"> {
  let summary = "Remove what the lowerings to linalg leave of qopt";
  let description = [{
    `nn.size` becomes arithmetic on the dimensions of its function's arguments,
    and on what `nn.set_size` has stored.
    `nn.check_indices`, the symbols' ranges and `nn.conditions` become
    `cf.assert`s. Types lose their sizes, and ops the attributes of qopt's
    dialects. Any other op of those dialects is an error.
  }];
  let dependentDialects = !listconcat(linalgDialects, [
    "::mlir::cf::ControlFlowDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
  ]);
}

def ConvertLinalgToPlan : Pass<"convert-linalg-to-plan", "::mlir::ModuleOp"> {
  let summary = "Turn the host function into a list of steps on buffers";
  let description = [{
    Fuses elementwise ops, bufferizes, and outlines what remains into kernels:
    functions of loops that do a range of tasks. Neighbours that work on the same
    rows share a kernel, and equal kernels are outlined once. What the kernels
    assume of dynamic sizes is added to `nn.conditions`.

    Each function besides the delegates is an entry, with tensors of known sizes as
    arguments and results. An `scf.if`, `scf.for` or `scf.while` that holds a delegate
    becomes a step with regions, and copies the values that it carries.
  }];
  let dependentDialects = !listconcat(linalgDialects, [
    "::mlir::affine::AffineDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::qopt::plan::PlanDialect",
    "::mlir::scf::SCFDialect",
  ]);
}

#endif // QOPT_CONVERSION_PASSES_TD


