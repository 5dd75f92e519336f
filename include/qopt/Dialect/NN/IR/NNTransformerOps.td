//===- NNTransformerOps.td - Norms and attention --------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNTRANSFORMEROPS_TD
#define QOPT_DIALECT_NN_IR_NNTRANSFORMEROPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

class NN_RowNormOp<string mnemonic> : NN_Op<mnemonic,
    (ins NN_FloatTensor:$input, Variadic<NN_FloatTensor>:$parameters,
         F32Attr:$epsilon),
    "$input (`,` $parameters^)? `epsilon` $epsilon",
    [NN_FusedOnHost, NN_InfersType, NN_Normalizing, NN_RowNorm]> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let extraClassDeclaration = [{
    MutableArrayRef<OpOperand> getDataUses() { return getInputMutable(); }
  }];
}

def NN_LayerNormOp : NN_RowNormOp<"layer_norm"> {
  let summary = "Gives each row a mean of 0 and a variance of 1";
  let description = [{
    `(input - mean) / sqrt(variance + epsilon) * weight + bias`, along the last
    dimension. The parameters are none, the weight, or the weight and the bias.

    ```mlir
    %y = nn.layer_norm %x, %w epsilon 1.0e-5 : (tensor<5x8xf32>, tensor<8xf32>) -> tensor<5x8xf32>
    ```
  }];
}

def NN_RmsNormOp : NN_RowNormOp<"rms_norm"> {
  let summary = "Gives each row a mean square of 1";
  let description = "`nn.layer_norm`, with the mean taken to be 0.";
}

def NN_RotaryOp : NN_Op<"rotary",
    (ins NN_FloatTensor:$input, NN_FloatTensor:$cos, NN_FloatTensor:$sin),
    "$input `,` $cos `,` $sin", [NN_FusedOnHost, NN_InfersType]> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let summary = "Rotary position embedding";
  let description = [{
    `input * cos + cat(-second, first) * sin`, where `first` and `second` are
    the halves of the input's last dimension, which is static. `cos` and `sin`
    have the input's rank, and broadcast in its other dimensions.
  }];
}

def NN_AttentionOp : NN_Op<"attention",
    (ins NN_FloatTensor:$query, NN_FloatTensor:$key, NN_FloatTensor:$value,
         Optional<RankedTensorOf<[F32, I8]>>:$mask, F32Attr:$scale,
         UnitAttr:$causal,
         DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$tokens_first,
         UnitAttr:$nan_if_blind),
    [{ $query `,` $key `,` $value (`,` $mask^)? `scale` $scale
       (`causal` $causal^)? (`nan_if_blind` $nan_if_blind^)?
       (`tokens_first` $tokens_first^)? }],
    [NN_Contraction, NN_FusedOnHost, NN_InfersType], NN_FloatTensor,
    /*sameElementType=*/0> {
  let summary = "Scaled dot-product attention";
  let description = [{
    `softmax(scale * query * transpose(key) + mask) * value`. The query is
    `B x H x S x D`, the key `B x G x T x D`, the value `B x G x T x E` and the
    result `B x H x S x E`. Each run of `H / G` heads shares one of the `G`.

    The mask has rank 4, and broadcasts to `B x H x S x T`. In one of `i8`, 0
    hides a key. With `causal`, query `i` sees the keys up to `i`. A query that
    sees no key gives zeros, or with `nan_if_blind` NaN, as `nn.softmax` does.

    `tokens_first` lists the tensors that have their dimensions 1 and 2 swapped:
    0 to 2 are the operands, and 3 is the result.

    ```mlir
    %y = nn.attention %q, %k, %v scale 0.25 causal tokens_first [3]
        : (tensor<1x4x9x16xf32>, tensor<1x2x9x16xf32>, tensor<1x2x9x16xf32>) -> tensor<1x9x4x16xf32>
    ```
  }];
  let extraClassDeclaration = [{
    /// Dimension `i`, with the heads first, is dimension `order[i]` of one of
    /// the tensors that `tokens_first` counts.
    SmallVector<int64_t> getOrder(int64_t tensor);
    /// The sizes of such a tensor, with the heads first.
    Sizes getHeadsFirstSizes(int64_t tensor);
    int64_t countMACs();
  }];
}

#endif // QOPT_DIALECT_NN_IR_NNTRANSFORMEROPS_TD
