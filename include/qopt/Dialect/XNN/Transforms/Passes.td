//===- Passes.td - Passes on delegates ------------------------------------===//

#ifndef QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def XNNPartition : Pass<"xnn-partition", "::mlir::ModuleOp"> {
  let summary = "Outline what XNNPACK can run into delegate functions";
  let description = [{
    Tries each layer in int8, with the `dequantize`s before it and the clamp and
    `quantize` after it, and then in float. A layer is taken if the `xnn` ops
    that it would become verify. Neighbours merge into delegates that are as
    large as they can be without a cycle; a group that computes nothing stays on
    the host. Constants are copied into the delegates that use them.

    The delegates still hold `nn` and `quant_pattern` ops, and their observers
    need not be bound. Every layer gets a remark in the category
    `xnn-partition`, with its delegate or the reason why it has none.
  }];
  let dependentDialects = [
    "::mlir::func::FuncDialect",
    "::mlir::qopt::xnn::XNNDialect",
  ];
}

def XNNInlineDelegates : Pass<"xnn-inline-delegates", "::mlir::ModuleOp"> {
  let summary = "Undo the partitioning, which gives the reference graph";
}

def XNNOptimizeLayout : Pass<"xnn-optimize-layout", "::mlir::ModuleOp"> {
  let summary = "Move transposes to the edges of delegates";
  let description = [{
    `--convert-nn-to-xnn` puts a pair of transposes around each op that wants
    its channels last. This pass moves them past elementwise ops and means until
    they cancel, folds them into constants, and turns those that move only
    dimensions of size 1 into reshapes. A result that is only observed keeps
    whatever layout it has.
  }];
}

#endif // QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD
