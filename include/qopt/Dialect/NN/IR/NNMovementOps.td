//===- NNMovementOps.td - Data movement -----------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNMOVEMENTOPS_TD
#define QOPT_DIALECT_NN_IR_NNMOVEMENTOPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

def NN_ReshapeOp : NN_Op<"reshape", (ins NN_Tensor:$input), "$input",
    [NN_DataMovement, NN_PassesSomeChannelScales, NN_Relayout, NN_StaysInRange],
    NN_Tensor> {
  let summary = "The same elements in the result's shape";
  let hasFolder = 1;
  let hasCanonicalizeMethod = 1;
  let description = [{
    Flatten, view, squeeze and unsqueeze are all this op. Both types have known
    sizes.
  }];
}

def NN_ExpandOp : NN_Op<"expand", (ins NN_Tensor:$input), "$input",
    [NN_DataMovement, NN_StaysInRange], NN_Tensor> {
  let summary = "Repeats a tensor until it has the result's shape";
  let hasFolder = 1;
  let description = "The input broadcasts as in NumPy.";
}

def NN_SizeOp : NN_BaseOp<"size", [Pure]> {
  let summary = "A size in the current run";
  let description = [{
    The map has one result, an expression of the module's `nn.symbols`.

    ```mlir
    %n = nn.size affine_map<()[s0, s1] -> (s0 * s1)>
    ```
  }];
  let arguments = (ins AffineMapAttr:$map);
  let results = (outs Index:$result);
  let assemblyFormat = "$map attr-dict";
  let hasVerifier = 1;
}

def NN_SetSizeOp : NN_BaseOp<"set_size", [MemoryEffects<[MemWrite]>]> {
  let summary = "Gives a size that depends on the data its value";
  let description = [{
    `symbol` numbers one of `nn.symbols` that is `from_data`. The run stops unless the
    value is in its range, and meets the conditions whose last such symbol it is. This
    must come before each op that has the symbol in a size. A block sets a symbol once
    at most, and a loop may do so in each iteration.

    ```mlir
    nn.set_size 1 = %count : tensor<i64>
    ```
  }];
  let arguments = (ins I32Attr:$symbol, 0DTensorOf<[I64]>:$input);
  let assemblyFormat = "$symbol `=` $input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def NN_PermuteOp : NN_Op<"permute",
    (ins NN_Tensor:$input, DenseI64ArrayAttr:$permutation),
    "$input $permutation",
    [NN_DataMovement, NN_InfersType, NN_Relayout, NN_StaysInRange], NN_Tensor> {
  let summary = "Reorders dimensions";
  let hasCanonicalizeMethod = 1;
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input.

    ```mlir
    %y = nn.permute %x [2, 0, 1] : (tensor<2x3x5xf32>) -> tensor<5x2x3xf32>
    ```
  }];
}

def NN_CatOp : NN_Op<"cat", (ins Variadic<NN_Tensor>:$inputs, I64Attr:$axis),
    "$inputs `axis` $axis",
    [NN_ContainsOperands, NN_DataMovement, NN_InfersType, NN_StaysInRange],
    NN_Tensor> {
  let summary = "Joins tensors along a dimension";
  let hasFolder = 1;
  let description = [{
    ```mlir
    %y = nn.cat %a, %b axis 1 : (tensor<2x3xf32>, tensor<2x5xf32>) -> tensor<2x8xf32>
    ```
  }];
}

def NN_PadOp : NN_Op<"pad",
    (ins NN_FloatTensor:$input, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, F32Attr:$value),
    "$input $pad_begin $pad_end `value` $value",
    [NN_ContainsOperands, NN_DataMovement, NN_InfersType]> {
  let summary = "Surrounds a tensor with a value";
  let description = [{
    The lists give how many elements go before and after each dimension.

    ```mlir
    %y = nn.pad %x [0, 1] [0, 2] value 0.0 : (tensor<2x3xf32>) -> tensor<2x6xf32>
    ```
  }];
}

def NN_SliceOp : NN_Op<"slice",
    (ins NN_Tensor:$input, DenseI64ArrayAttr:$offsets, DenseI64ArrayAttr:$strides),
    "$input `offsets` $offsets `strides` $strides",
    [NN_DataMovement, NN_KeepsSubrange, NN_StaysInRange], NN_Tensor> {
  let summary = "A sub-range of a tensor, of the result's shape";
  let hasFolder = 1;
  let description = [{
    Along each dimension, element `i` is the input's `offset + i * stride`.

    ```mlir
    %y = nn.slice %x offsets [0, 2] strides [1, 1] : (tensor<2x8xf32>) -> tensor<2x3xf32>
    ```
  }];
}

#endif // QOPT_DIALECT_NN_IR_NNMOVEMENTOPS_TD
