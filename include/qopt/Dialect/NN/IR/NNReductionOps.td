//===- NNReductionOps.td - Pools and reductions ---------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNREDUCTIONOPS_TD
#define QOPT_DIALECT_NN_IR_NNREDUCTIONOPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

// An op that works within each channel of `N x C x spatial...`.
class NN_SpatialOp<string mnemonic, dag operands, string format,
                   list<Trait> traits = []>
    : NN_Op<mnemonic, operands, format, traits # [NN_PassesSomeChannelScales]> {
  let extraClassDefinition = [{
    bool $cppClass::passesChannelScale(int64_t axis) { return axis == 1; }
  }];
}

defvar NN_TakesMaxima = [NN_Comparing, NN_KeepsMagnitude, NN_KeepsSubrange,
                         NN_StaysInRange];

def NN_MaxPoolOp : NN_SpatialOp<"max_pool",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$padding, UnitAttr:$ceil_mode),
    [{ $input `kernel` $kernel `strides` $strides `dilations` $dilations
       `padding` $padding (`ceil_mode` $ceil_mode^)? }],
    !listconcat(NN_TakesMaxima, [NN_InfersType])> {
  let summary = "The greatest element of each window";
  let description = [{
    The input is `N x C x spatial...`. `padding` applies to both ends of each
    spatial dimension, is at most half the kernel, and never wins. With
    `ceil_mode` a last, partial window counts, unless it starts in the padding.

    ```mlir
    %y = nn.max_pool %x kernel [3, 3] strides [2, 2] dilations [1, 1] padding [1, 1]
        : (tensor<1x4x8x8xf32>) -> tensor<1x4x4x4xf32>
    ```
  }];
  let extraClassDeclaration = [{
    /// The windows, with `ceil_mode` turned into padding at the end.
    SmallVector<Window> getWindows();
  }];
}

def NN_AvgPoolOp : NN_SpatialOp<"avg_pool",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$padding,
         UnitAttr:$ceil_mode, UnitAttr:$count_include_pad),
    [{ $input `kernel` $kernel `strides` $strides `padding` $padding
       (`ceil_mode` $ceil_mode^)? (`count_include_pad` $count_include_pad^)? }],
    [NN_InfersType]> {
  let summary = "The mean of each window";
  let description = [{
    The windows are those of `nn.max_pool`. With `count_include_pad`, the
    padding counts as zeros; what `ceil_mode` adds beyond it never counts.
  }];
  let extraClassDeclaration = [{
    /// The windows, with `ceil_mode` turned into padding at the end.
    SmallVector<Window> getWindows();
    /// What each position along a static spatial dimension averages.
    SmallVector<Span> getSpans(unsigned spatialDim);
  }];
}

def NN_AdaptiveAvgPoolOp : NN_SpatialOp<"adaptive_avg_pool",
    (ins NN_FloatTensor:$input), "$input"> {
  let summary = "Averages down to the result's spatial size";
  let hasFolder = 1;
  let description = [{
    Along a spatial dimension of size `m` in the input and `n` in the result,
    element `i` is the mean of those from `floor(i * m / n)` up to, and without,
    `ceil((i + 1) * m / n)`. When every `n` is 1, the op's kind is
    `global_avg_pool`.

    ```mlir
    %y = nn.adaptive_avg_pool %x : (tensor<1x4x7x7xf32>) -> tensor<1x4x1x1xf32>
    ```
  }];
  let extraClassDeclaration = [{
    bool isGlobal();
    StringRef getKind() {
      return isGlobal() ? "global_avg_pool" : "adaptive_avg_pool";
    }
  }];
}

def NN_AdaptiveMaxPoolOp : NN_SpatialOp<"adaptive_max_pool",
    (ins NN_FloatTensor:$input), "$input", NN_TakesMaxima> {
  let summary = "Takes maxima down to the result's spatial size";
  let description = [{
    The windows are those of `nn.adaptive_avg_pool`.

    ```mlir
    %y = nn.adaptive_max_pool %x : (tensor<1x4x6x6xf32>) -> tensor<1x4x2x2xf32>
    ```
  }];
}

class NN_ReductionOp<string mnemonic, list<Trait> traits, Type type> : NN_Op<mnemonic,
    (ins type:$input, DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims),
    "$input `axes` $axes (`keep_dims` $keep_dims^)?",
    traits # [NN_InfersType, NN_PlainArithmetic], type> {
  let summary = "The " # mnemonic # " along some dimensions";
  let description = [{
    `axes` ascend. With `keep_dims` they stay in the result, with size 1.

    ```mlir
    %y = nn.}] # mnemonic # [{ %x axes [2, 3] : (tensor<1x4x7x7xf32>) -> tensor<1x4xf32>
    ```
  }];
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() {
      return verifyReduction(*this, getAxes(), getKeepDims());
    }
    Sizes $cppClass::inferSizes(Adaptor op) {
      return reduceSizes(getSizes(op.getInput()), op.getAxes(), op.getKeepDims());
    }
  }];
}

def NN_MeanOp : NN_ReductionOp<"mean", [NN_PassesSomeChannelScales], NN_FloatTensor>;
def NN_SumOp : NN_ReductionOp<"sum", [], NN_Tensor>;

def NN_SoftmaxOp : NN_Op<"softmax", (ins NN_FloatTensor:$input, I64Attr:$axis),
    "$input `axis` $axis",
    [SameOperandsAndResultShape, NN_InfersType, NN_Normalizing]> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let summary = "Exponentials that sum to 1 along a dimension";
  let description = "A row that is all negative infinity gives NaN.";
}

def NN_ResizeBilinearOp : NN_SpatialOp<"resize_bilinear",
    (ins NN_FloatTensor:$input, UnitAttr:$align_corners,
         OptionalAttr<DenseF32ArrayAttr>:$steps),
    "$input (`align_corners` $align_corners^)? (`steps` $steps^)?", []> {
  let summary = "Interpolates an image to the result's size";
  let description = [{
    The input is `N x C x H x W`. Along a dimension of size `m` in the input and
    `n` in the result, element `i` is read at `(i + 0.5) * step - 0.5`, within
    the image. The step is `m / n` unless `steps` gives it. With
    `align_corners`, the element is read at `i * (m - 1) / (n - 1)`.

    ```mlir
    %y = nn.resize_bilinear %x : (tensor<1x4x7x7xf32>) -> tensor<1x4x14x14xf32>
    ```
  }];
}

#endif // QOPT_DIALECT_NN_IR_NNREDUCTIONOPS_TD
