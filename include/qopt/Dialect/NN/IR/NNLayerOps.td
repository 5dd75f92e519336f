//===- NNLayerOps.td - Layers with parameters -----------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNLAYEROPS_TD
#define QOPT_DIALECT_NN_IR_NNLAYEROPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

// The data is the operand `$input`; the others are parameters.
defvar NN_OnlyInputIsData = [{
  MutableArrayRef<OpOperand> getDataUses() { return getInputMutable(); }
}];

def NN_ConvOp : NN_Op<"conv",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$weight,
         Optional<NN_FloatTensor>:$bias, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, DefaultValuedAttr<I64Attr, "1">:$groups,
         UnitAttr:$transposed),
    [{ $input `,` $weight (`,` $bias^)? `strides` $strides
       `dilations` $dilations `padding` $pad_begin $pad_end
       (`groups` $groups^)? (`transposed` $transposed^)? }],
    [NN_InfersType, NN_WeightedOpInterface]> {
  let summary = "Convolution in one, two or three dimensions";
  let description = [{
    The input is `N x C x spatial...`, the weight `O x C/groups x kernel...` and
    the bias `O`. The input is padded with zeros: the first list gives how many
    go before each spatial dimension, and the second how many after. A depthwise
    convolution has `groups` equal to `C`.

    A `transposed` one spreads each input element over a window of the result.
    Its weight is `C x O/groups x kernel...`, and its padding is cut from the
    result. Negative padding at the end extends the result instead.

    ```mlir
    %y = nn.conv %x, %w, %b strides [2, 2] dilations [1, 1] padding [1, 1] [1, 1]
        : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> tensor<1x4x4x4xf32>
    ```
  }];
  let extraClassDeclaration = !strconcat(NN_OnlyInputIsData, [{
    int64_t getResultChannelAxis() { return 1; }
    SmallVector<int64_t> getChannelBlocks();
    int64_t countMACs();
    SmallVector<Window> getWindows();
  }]);
}

def NN_LinearOp : NN_Op<"linear",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$weight,
         Optional<NN_FloatTensor>:$bias),
    "$input `,` $weight (`,` $bias^)?", [NN_InfersType, NN_WeightedOpInterface]> {
  let summary = "Fully connected layer";
  let description = [{
    `input * transpose(weight) + bias`, where the input is `... x K`, the weight
    `O x K` and the bias `O`.

    ```mlir
    %y = nn.linear %x, %w : (tensor<2x5x8xf32>, tensor<4x8xf32>) -> tensor<2x5x4xf32>
    ```
  }];
  let extraClassDeclaration = !strconcat(NN_OnlyInputIsData, [{
    int64_t getResultChannelAxis() { return getType().getRank() - 1; }
    SmallVector<int64_t> getChannelBlocks() {
      return {getWeight().getType().getDimSize(0), 1};
    }
  }]);
}

defvar NN_ChannelsAreColumns = !strconcat(NN_OnlyInputIsData, [{
  bool hasWeightByColumns() { return true; }
  int64_t getResultChannelAxis() { return getType().getRank() - 1; }
  SmallVector<int64_t> getChannelBlocks() {
    return {1, getWeight().getType().getDimSize(1)};
  }
}]);

def NN_MmOp : NN_Op<"mm", (ins NN_FloatTensor:$input, NN_FloatTensor:$weight),
    "$input `,` $weight", [NN_InfersType, NN_WeightedOpInterface]> {
  let summary = "Matrix multiplication by one matrix";
  let description = [{
    `input * weight`, where the input is `... x K` and the weight `K x O`.

    ```mlir
    %y = nn.mm %x, %w : (tensor<5x8xf32>, tensor<8x4xf32>) -> tensor<5x4xf32>
    ```
  }];
  let extraClassDeclaration = !strconcat(NN_ChannelsAreColumns, [{
    Value getBias() { return {}; }
  }]);
}

def NN_AddmmOp : NN_Op<"addmm",
    (ins NN_FloatTensor:$bias, NN_FloatTensor:$input, NN_FloatTensor:$weight,
         DefaultValuedAttr<F32Attr, "1.0">:$alpha,
         DefaultValuedAttr<F32Attr, "1.0">:$beta),
    "$bias `,` $input `,` $weight (`alpha` $alpha^)? (`beta` $beta^)?",
    [NN_InfersType, NN_WeightedOpInterface]> {
  let summary = "Matrix multiplication by one matrix, plus a bias";
  let description = [{
    `beta * bias + alpha * input * weight`, where the input is `... x K`, the
    weight `K x O` and the bias `O`. With a `beta` of 0 the bias is not read.

    ```mlir
    %y = nn.addmm %b, %x, %w alpha 2.0
        : (tensor<4xf32>, tensor<5x8xf32>, tensor<8x4xf32>) -> tensor<5x4xf32>
    ```
  }];
  let extraClassDeclaration = !strconcat(NN_ChannelsAreColumns, [{
    std::pair<float, float> getFactors() {
      return {getAlpha().convertToFloat(), getBeta().convertToFloat()};
    }
  }]);
}

def NN_MatmulOp : NN_Op<"matmul",
    (ins NN_FloatTensor:$lhs, NN_FloatTensor:$rhs, UnitAttr:$exact),
    "$lhs `,` $rhs (`exact` $exact^)?", [NN_Contraction, NN_InfersType]> {
  let summary = "Batched matrix multiplication";
  let description = [{
    The operands are `... x M x K` and `... x K x N`. Their leading dimensions
    broadcast as in NumPy. `--nn-simplify` takes a constant operand for a weight,
    unless the op is `exact`, as for the basis of a Fourier transform.

    ```mlir
    %y = nn.matmul %a, %b : (tensor<2x5x8xf32>, tensor<2x8x4xf32>) -> tensor<2x5x4xf32>
    ```
  }];
  let extraClassDeclaration = "int64_t countMACs();";
}

def NN_EmbeddingOp : NN_BaseOp<"embedding", [
    Pure, NN_InfersType, NN_KeepsMagnitude, NN_LayerOpInterface,
    AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Looks up rows of a table";
  let description = [{
    The table is `V x D`, and the result has the input's shape and then `D`. An
    index outside the table reads the nearest row; `nn.check_indices` makes
    that an error.

    ```mlir
    %y = nn.embedding %table, %ids : (tensor<96x8xf32>, tensor<5xi64>) -> tensor<5x8xf32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32, F16, I8, I16, I32, I64]>:$table,
                       RankedTensorOf<[I32, I64]>:$input,
                       OptionalAttr<NN_OriginAttr>:$origin);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = !strconcat("$table `,` $input", NN_OriginAndTypes);
  let extraClassDeclaration = NN_OnlyInputIsData;
  let hasVerifier = 1;
}

def NN_CheckIndicesOp : NN_BaseOp<"check_indices", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the run if an index is out of range";
  let description = [{
    Each index must be below `size`, and not negative. With `wraps`, it may count
    from the end. The error names `layer`.

    ```mlir
    nn.check_indices "embed" %ids below %rows : tensor<5xi64>
    ```
  }];
  let arguments = (ins StrAttr:$layer, RankedTensorOf<[I32, I64]>:$input,
                       Index:$size, UnitAttr:$wraps);
  let assemblyFormat = [{
    $layer $input `below` $size (`wraps` $wraps^)? attr-dict `:` type($input)
  }];
}

def NN_CheckRangeOp : NN_BaseOp<"check_range", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the run if a float is out of range";
  let description = [{
    Each element must lie from `min` to `max`, which NaN does not. The error
    names `layer`, and gives the `message` or else the inputs that may be the
    cause. `--xnn-check-ranges` makes these ops, and so does a model's assertion.

    ```mlir
    nn.check_range "fc" %x min -1.0e30 max 1.0e30 : tensor<1x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$layer, NN_FloatTensor:$input, F32Attr:$min,
                       F32Attr:$max, OptionalAttr<StrAttr>:$message);
  let assemblyFormat = [{
    $layer $input `min` $min `max` $max (`message` $message^)? attr-dict
    `:` type($input)
  }];
}

def NN_BatchNormOp : NN_Op<"batch_norm",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$mean, NN_FloatTensor:$variance,
         NN_FloatTensor:$weight, NN_FloatTensor:$bias, F32Attr:$epsilon),
    "$input `,` $mean `,` $variance `,` $weight `,` $bias `epsilon` $epsilon",
    [NN_AbsorbsClamp, NN_InfersType, NN_PlainArithmetic]> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let summary = "Batch normalization with fixed statistics";
  let description = [{
    `(input - mean) / sqrt(variance + epsilon) * weight + bias`, where the four
    parameters have one value for each channel, which is dimension 1.
    `--quant-prepare` folds it into the layer before it where it can.
  }];
  let extraClassDeclaration = !strconcat(NN_OnlyInputIsData, [{
    /// The op as `input * factor + offset`; fails unless the parameters are
    /// constants.
    llvm::Expected<ChannelAffine> getAffineForm();
  }]);
}

#endif // QOPT_DIALECT_NN_IR_NNLAYEROPS_TD
