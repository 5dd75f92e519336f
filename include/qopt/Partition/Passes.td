//===- Passes.td - The passes of the partitioner --------------------------===//

#ifndef QOPT_PARTITION_PASSES_TD
#define QOPT_PARTITION_PASSES_TD

include "mlir/Pass/PassBase.td"

def XNNNormalizeQDQ : Pass<"xnn-normalize-qdq", "::mlir::ModuleOp"> {
  let summary = "Bring q/dq ops into the forms that XNNPACK takes";
  let description = [{
    u8 becomes i8, less 128. A permute or a reshape of a dequantized constant moves
    into the constant. An op in a region gets its own copy of a `dequantize` outside.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def XNNMatch : Pass<"xnn-match", "::mlir::ModuleOp"> {
  let summary = "Wrap each layer that XNNPACK can run in an `xnn.match`";
  let description = [{
    By benefit, the patterns try each layer as the graph quantizes it, with the
    clamp and the `quantize` after it, and then in float. A layer matches if the
    `xnn` ops that it would become verify. Its observers need not be bound.

    Each layer that is left out gets a remark in the category `xnn-partition`,
    with the reason.
  }];
  let options = [
    Option<"scope", "scope", "std::string", [{"all"}],
           "What to take: all that XNNPACK can run, or only gemm: linear, conv, addmm and mm">,
    ListOption<"precisions", "precisions", "std::string",
               "Take linear, conv, addmm and mm only in these: fp32, static, dynamic, "
               "weight-only, fp16">,
    Option<"forceFp32DynamicLinear", "force-fp32-dynamic-linear", "bool", "false",
           "Pass the weight of a float linear as an argument, which need not be constant">,
    Option<"inDelegates", "in-delegates", "bool", "false",
           "Match within the delegates, where an op that is left out is an error">,
  ];
  let dependentDialects = [
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

def XNNOutline : Pass<"xnn-outline", "::mlir::ModuleOp"> {
  let summary = "Merge neighbouring matches, and outline them into delegates";
  let description = [{
    Delegates are as large as they can be without a cycle; a group that computes
    nothing stays on the host. Constants are copied into the delegates that use
    them. Those still hold `nn` and `quant_pattern` ops.

    Each matched layer gets a remark in the category `xnn-partition`.
  }];
  let options = [
    Option<"perOp", "per-op", "bool", "false", "Make a delegate of each match">,
    Option<"joinsSiblings", "join-siblings", "bool", "true",
           "Put dynamic layers that read one input into one delegate">,
  ];
  let dependentDialects = [
    "::mlir::func::FuncDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

def XNNInlineDelegates : Pass<"xnn-inline-delegates", "::mlir::ModuleOp"> {
  let summary = "Undo the partitioning, which gives the reference graph";
}

def XNNInlineSlowDelegates : Pass<"xnn-inline-slow-delegates", "::mlir::ModuleOp"> {
  let summary = "Give the host the float delegates that it runs faster";
  let description = [{
    These hold only reshapes, elementwise ops and at most one conv, on large tensors.
    With a conv, XNNPACK would transpose its input and its result for that layer alone,
    which `plan.conv` need not. Without one, the delegate must follow a norm, which the host
    then fuses with it.
  }];
  let dependentDialects = ["::mlir::qopt::plan::PlanDialect"];
}

def XNNCheckRanges : Pass<"xnn-check-ranges", "::mlir::ModuleOp"> {
  let summary = "Stop a run before NaN or infinity turns into a number";
  let description = [{
    Integers hold neither, and some of XNNPACK's float kernels replace them.
    This pass puts an `nn.check_range` on each value that may bring one to such
    an op. A value within a delegate becomes a further result, which is checked
    after the call. It runs between partitioning and `--convert-nn-to-xnn`.
  }];
  let dependentDialects = ["::mlir::qopt::nn::NNDialect"];
}

def XNNSelectKernels : Pass<"xnn-select-kernels", "::mlir::ModuleOp"> {
  let summary = "Give the layers that qopt's kernels run better steps of their own";
  let description = [{
    Cuts each `plan.delegate` around those layers. A conv or linear with narrow weights,
    a float conv with narrow groups, or a float linear with few rows, becomes a `plan.gemm`,
    and an int8 mean a `plan.mean`. Each such layer gets a remark in the category
    `xnn-select-kernels`.

    In a delegate that is cut, or that is all elementwise, neighbouring elementwise nodes
    become one `plan.kernel`.
    That is the epilogue of a `plan.gemm` whose result only they read. A reshape between
    steps becomes a view. All else stays on XNNPACK.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::plan::PlanDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect",
  ];
}

#endif // QOPT_PARTITION_PASSES_TD
