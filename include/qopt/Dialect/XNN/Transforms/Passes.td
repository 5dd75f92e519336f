//===- Passes.td - Passes on delegates ------------------------------------===//

#ifndef QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_XNN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def XNNOptimizeLayout : Pass<"xnn-optimize-layout", "::mlir::ModuleOp"> {
  let summary = "Move transposes to the edges of delegates";
  let description = [{
    `--convert-nn-to-xnn` puts a pair of transposes around each op that wants
    its channels last. This pass moves them past every op that works in any layout until
    they cancel, folds them into constants and matrix products, and turns those that move only
    dimensions of size 1 into reshapes. A result that is only observed keeps
    whatever layout it has.
  }];
}

def XNNSplitPhases : Pass<"xnn-split-phases", "::mlir::ModuleOp"> {
  let summary = "Turn transposed convolutions into plain ones";
  let description = [{
    A pixel of a transposed convolution's result has a *phase*: its place modulo
    the strides. Each phase is a plain convolution with a share of the taps. Where
    the shares are equal, this pass makes one convolution with the channels of all
    phases, which has faster kernels, and interleaves its result. The products
    are the same.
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
