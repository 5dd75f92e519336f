//===- Passes.td - Passes on delegates ------------------------------------===//

#ifndef QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def XNNPartition : Pass<"xnn-partition", "::mlir::ModuleOp"> {
  let summary = "Outline what XNNPACK can run into delegate functions";
  let description = [{
    Tries each layer as the graph quantizes it, with the casts around it and the
    clamp after it, and then in float. A layer is taken if the `xnn` ops
    that it would become verify. Neighbours merge into delegates that are as
    large as they can be without a cycle; a group that computes nothing stays on
    the host. Constants are copied into the delegates that use them.

    The delegates still hold `nn` and `quant_pattern` ops, and their observers
    need not be bound. Every layer gets a remark in the category
    `xnn-partition`, with its delegate or the reason why it has none.
  }];
  let options = [
    Option<"scope", "scope", "std::string", [{"all"}],
           "What to take: all that XNNPACK can run, or only gemm: linear, conv, addmm and mm">,
    ListOption<"precisions", "precisions", "std::string",
               "Take linear, conv, addmm and mm only in these: fp32, static, dynamic, "
               "weight-only, fp16">,
    Option<"perOp", "per-op", "bool", "false", "Make a delegate of each layer">,
    Option<"forceFp32DynamicLinear", "force-fp32-dynamic-linear", "bool", "false",
           "Pass the weight of a float linear as an argument, which need not be constant">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::qopt::nn::NNDialect",
    "::mlir::qopt::quant_pattern::QuantPatternDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

def XNNInlineDelegates : Pass<"xnn-inline-delegates", "::mlir::ModuleOp"> {
  let summary = "Undo the partitioning, which gives the reference graph";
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

def XNNOptimizeLayout : Pass<"xnn-optimize-layout", "::mlir::ModuleOp"> {
  let summary = "Move transposes to the edges of delegates";
  let description = [{
    `--convert-nn-to-xnn` puts a pair of transposes around each op that wants
    its channels last. This pass moves them past every op that works in any layout until
    they cancel, folds them into constants, and turns those that move only
    dimensions of size 1 into reshapes. A result that is only observed keeps
    whatever layout it has.
  }];
}

def XNNWidenChannels : Pass<"xnn-widen-channels", "::mlir::ModuleOp"> {
  let summary = "Give strided convolutions of few channels more of them";
  let description = [{
    XNNPACK's integer kernels take the channels of a pixel eight at a time, so
    the three of a photo leave most of the work to zeros. With channels last,
    neighbouring pixels of a row are also one pixel of more channels. This pass
    reads a stride's worth that way, where it saves work. The result has the
    same bits.
  }];
}

#endif // QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD
