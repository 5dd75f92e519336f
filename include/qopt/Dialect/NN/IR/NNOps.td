//===- NNOps.td - The ops of the nn dialect -------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNOPS_TD
#define QOPT_DIALECT_NN_IR_NNOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/NN/IR/NNBase.td"
include "qopt/Dialect/NN/IR/NNInterfaces.td"

def NN_FloatTensor : RankedTensorOf<[F32]>;
def NN_Tensor : RankedTensorOf<[F32, I8, I32, I64]>;

// `operands` are the op's arguments, and `format` how they are written. The
// origin and the types follow them.
class NN_Op<string mnemonic, dag operands, string format,
            list<Trait> traits = [], Type resultType = NN_FloatTensor>
    : Op<NN_Dialect, mnemonic, traits # [
        Pure, NN_LayerOpInterface, SameOperandsAndResultElementType]> {
  let arguments = !con(operands, (ins OptionalAttr<NN_OriginAttr>:$origin));
  let results = (outs resultType:$result);
  let assemblyFormat = format # [{
    (`origin` `` $origin^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Layers with parameters
//===----------------------------------------------------------------------===//

def NN_ConvOp : NN_Op<"conv",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$weight,
         Optional<NN_FloatTensor>:$bias, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, DefaultValuedAttr<I64Attr, "1">:$groups),
    [{ $input `,` $weight (`,` $bias^)? `strides` $strides
       `dilations` $dilations `padding` $pad_begin $pad_end
       (`groups` $groups^)? }], [NN_WeightedOpInterface]> {
  let summary = "Convolution in one, two or three dimensions";
  let description = [{
    The input is `N x C x spatial...`, the weight `O x C/groups x kernel...` and
    the bias `O`. The input is padded with zeros: the first list gives how many
    go before each spatial dimension, and the second how many after. A depthwise
    convolution has `groups` equal to `C`.

    ```mlir
    %y = nn.conv %x, %w, %b strides [2, 2] dilations [1, 1] padding [1, 1] [1, 1]
        : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<1x4x4x4xf32>
    ```
  }];
  let extraClassDeclaration = [{
    unsigned getNumDataOperands() { return 1; }
    int64_t getResultChannelAxis() { return 1; }
    SmallVector<Window> getWindows();
  }];
}

def NN_LinearOp : NN_Op<"linear",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$weight,
         Optional<NN_FloatTensor>:$bias),
    "$input `,` $weight (`,` $bias^)?", [NN_WeightedOpInterface]> {
  let summary = "Fully connected layer";
  let description = [{
    `input * transpose(weight) + bias`, where the input is `... x K`, the weight
    `O x K` and the bias `O`.

    ```mlir
    %y = nn.linear %x, %w : (tensor<2x5x8xf32>, tensor<4x8xf32>) -> tensor<2x5x4xf32>
    ```
  }];
  let extraClassDeclaration = [{
    unsigned getNumDataOperands() { return 1; }
    int64_t getResultChannelAxis() { return getType().getRank() - 1; }
  }];
}

def NN_BatchNormOp : NN_Op<"batch_norm",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$mean, NN_FloatTensor:$variance,
         NN_FloatTensor:$weight, NN_FloatTensor:$bias, F32Attr:$epsilon),
    "$input `,` $mean `,` $variance `,` $weight `,` $bias `epsilon` $epsilon"> {
  let summary = "Batch normalization with fixed statistics";
  let description = [{
    `(input - mean) / sqrt(variance + epsilon) * weight + bias`, where the four
    parameters have one value for each channel, which is dimension 1.
    `--quant-prepare` folds it into the layer before it where it can.
  }];
  let extraClassDeclaration = [{
    unsigned getNumDataOperands() { return 1; }
    /// The op as `input * factor + offset`; fails unless the parameters are
    /// constants.
    llvm::Expected<ChannelAffine> getAffineForm();
  }];
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

def NN_ReluOp : NN_Op<"relu", (ins NN_FloatTensor:$input), "$input",
    [SameOperandsAndResultShape,
     DeclareOpInterfaceMethods<NN_ClampOpInterface>]> {
  let summary = "The greater of each element and zero";
  let hasVerifier = 0;
}

def NN_HardtanhOp : NN_Op<"hardtanh",
    (ins NN_FloatTensor:$input, F32Attr:$min, F32Attr:$max),
    "$input `min` $min `max` $max",
    [SameOperandsAndResultShape,
     DeclareOpInterfaceMethods<NN_ClampOpInterface>]> {
  let summary = "Limits each element to a range";
  let description = [{
    ReLU6 is the range from 0 to 6. A bound may be infinite.

    ```mlir
    %y = nn.hardtanh %x min 0.0 max 6.0 : (tensor<8xf32>) -> tensor<8xf32>
    ```
  }];
}

class NN_BinaryOp<string mnemonic, string what>
    : NN_Op<mnemonic, (ins NN_Tensor:$lhs, NN_Tensor:$rhs), "$lhs `,` $rhs", [],
            NN_Tensor> {
  let summary = "Elementwise " # what;
  let description = "The operands broadcast as in NumPy. Integers wrap around.";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }];
}

def NN_AddOp : NN_BinaryOp<"add", "sum">;
def NN_SubOp : NN_BinaryOp<"sub", "difference">;
def NN_MulOp : NN_BinaryOp<"mul", "product">;

//===----------------------------------------------------------------------===//
// Pools and reductions
//===----------------------------------------------------------------------===//

def NN_MaxPoolOp : NN_Op<"max_pool",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$padding, UnitAttr:$ceil_mode),
    [{ $input `kernel` $kernel `strides` $strides `dilations` $dilations
       `padding` $padding (`ceil_mode` $ceil_mode^)? }]> {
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

def NN_AvgPoolOp : NN_Op<"avg_pool",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$padding,
         UnitAttr:$ceil_mode, UnitAttr:$count_include_pad),
    [{ $input `kernel` $kernel `strides` $strides `padding` $padding
       (`ceil_mode` $ceil_mode^)? (`count_include_pad` $count_include_pad^)? }]> {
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

def NN_AdaptiveAvgPoolOp : NN_Op<"adaptive_avg_pool",
    (ins NN_FloatTensor:$input), "$input"> {
  let summary = "Averages down to the result's spatial size";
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
    /// What each position along a static spatial dimension averages.
    SmallVector<Span> getSpans(unsigned spatialDim);
    bool isGlobal();
    StringRef getKind() {
      return isGlobal() ? "global_avg_pool" : "adaptive_avg_pool";
    }
  }];
}

def NN_MeanOp : NN_Op<"mean",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$axes, UnitAttr:$keep_dims),
    "$input `axes` $axes (`keep_dims` $keep_dims^)?"> {
  let summary = "The mean along some dimensions";
  let description = [{
    `axes` ascend. With `keep_dims` they stay in the result, with size 1.

    ```mlir
    %y = nn.mean %x axes [2, 3] : (tensor<1x4x7x7xf32>) -> tensor<1x4xf32>
    ```
  }];
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

def NN_ReshapeOp : NN_Op<"reshape", (ins NN_Tensor:$input), "$input",
    [NN_DataMovement], NN_Tensor> {
  let summary = "The same elements in the result's shape";
  let description = [{
    Flatten, view, squeeze and unsqueeze are all this op. Both shapes are static.
  }];
}

def NN_PermuteOp : NN_Op<"permute",
    (ins NN_Tensor:$input, DenseI64ArrayAttr:$permutation),
    "$input $permutation", [NN_DataMovement], NN_Tensor> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input.

    ```mlir
    %y = nn.permute %x [2, 0, 1] : (tensor<2x3x5xf32>) -> tensor<5x2x3xf32>
    ```
  }];
}

#endif // QOPT_DIALECT_NN_IR_NNOPS_TD
