//===- NNPrimitiveOps.td - The ops around the layers ----------------------===//
//
// These have a header of their own, since few files need to know them by name.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_TD
#define QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_TD

include "qopt/Dialect/NN/IR/NNOpBase.td"

// Each element of the result follows from those of the operands at its place.
def NN_Pointwise : NN_Trait<"Pointwise">;

def NN_Booleans : RankedTensorOf<[I8]>;
def NN_Integers : RankedTensorOf<[I8, I16, I32, I64]>;
def NN_Scalar : AnyTypeOf<[I64, F32, F64]>;

// With an `origin`, the op has a row in the report.
class NN_PrimitiveOp<string mnemonic, dag operands, string format,
                     list<Trait> traits = [], Type resultType = NN_Tensor>
    : NN_BaseOp<mnemonic, traits # [Pure, NN_Primitive]> {
  let arguments = !con(operands, (ins OptionalAttr<NN_OriginAttr>:$origin));
  let results = (outs resultType:$result);
  let assemblyFormat = !strconcat(format, NN_OriginAndTypes);
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

class NN_MapOp<string mnemonic, list<Trait> traits, Type type, dag attributes = (ins),
               string format = "">
    : NN_PrimitiveOp<mnemonic, !con((ins type:$input), attributes), "$input " # format,
        traits # [SameOperandsAndResultElementType, SameOperandsAndResultShape,
                  NN_InfersType], type> {
  let extraClassDefinition = NN_LikeFirstOperand;
  let hasVerifier = 0;
}

class NN_MathOp<string mnemonic, list<Trait> traits = [],
                string what = "`" # mnemonic # "`, as in C">
    : NN_MapOp<mnemonic, traits # [NN_Pointwise], NN_FloatTensor> {
  let summary = "Elementwise " # what;
}

def NN_AcosOp : NN_MathOp<"acos">;
def NN_AcoshOp : NN_MathOp<"acosh">;
def NN_AsinOp : NN_MathOp<"asin">;
def NN_AsinhOp : NN_MathOp<"asinh">;
def NN_AtanOp : NN_MathOp<"atan", [NN_Saturating]>;
def NN_AtanhOp : NN_MathOp<"atanh">;
def NN_CeilOp : NN_MathOp<"ceil", [NN_KeepsMagnitude]>;
def NN_CosOp : NN_MathOp<"cos", [NN_Normalizing]>;
def NN_CoshOp : NN_MathOp<"cosh">;
def NN_ErfOp : NN_MathOp<"erf", [NN_Saturating]>;
def NN_ErfcOp : NN_MathOp<"erfc", [NN_Saturating]>;
def NN_ExpOp : NN_MathOp<"exp">;
def NN_Exp2Op : NN_MathOp<"exp2">;
def NN_Expm1Op : NN_MathOp<"expm1">;
def NN_FloorOp : NN_MathOp<"floor", [NN_KeepsMagnitude]>;
def NN_LogOp : NN_MathOp<"log", [NN_Singular]>;
def NN_Log10Op : NN_MathOp<"log10", [NN_Singular]>;
def NN_Log1pOp : NN_MathOp<"log1p">;
def NN_Log2Op : NN_MathOp<"log2", [NN_Singular]>;
def NN_ReciprocalOp : NN_MathOp<"reciprocal", [NN_Singular], "`1 / x`">;
def NN_RoundOp : NN_MathOp<"round", [NN_KeepsMagnitude],
    "rounding to a whole number, with ties to even">;
def NN_SinOp : NN_MathOp<"sin", [NN_Normalizing]>;
def NN_SinhOp : NN_MathOp<"sinh">;
def NN_SqrtOp : NN_MathOp<"sqrt">;
def NN_TanOp : NN_MathOp<"tan">;
def NN_TruncOp : NN_MathOp<"trunc", [NN_KeepsMagnitude]>;

def NN_SignOp : NN_MapOp<"sign", [NN_HidesNaN, NN_Pointwise, NN_Saturating], NN_Tensor> {
  let summary = "Elementwise -1, 0 or 1";
  let description = "NaN gives 0.";
}

def NN_RoundToHalfOp : NN_MapOp<"round_to_half", [NN_Pointwise], NN_FloatTensor,
    (ins UnitAttr:$bfloat), "(`bfloat` $bfloat^)?"> {
  let summary = "The nearest float16 or bfloat16, held in 32 bits";
  let description = "Ties go to even, and what is beyond the type's range to infinity.";
}

def NN_ConvertOp : NN_PrimitiveOp<"convert",
    (ins NN_Tensor:$input, UnitAttr:$boolean, UnitAttr:$is_unsigned),
    "$input (`boolean` $boolean^)? (`unsigned` $is_unsigned^)?",
    [NN_KeepsMagnitude, NN_Pointwise]> {
  let summary = "The same numbers in the result's element type";
  let description = [{
    Floats are truncated, and integers wrap around. With `boolean`, the result is
    0 where the input is, and else 1. With `unsigned`, an integer input has no sign.
    The input broadcasts to the result's shape.

    ```mlir
    %y = nn.convert %x boolean : (tensor<8xf32>) -> tensor<8xi8>
    ```
  }];
  let hasFolder = 1;
}

defvar NN_VerifyBroadcast = [{
  LogicalResult $cppClass::verify() { return verifyResultBroadcasts(*this); }
}];

class NN_ZipOp<string mnemonic, string what, Type type, list<Trait> traits = [],
               dag attributes = (ins), string format = "">
    : NN_PrimitiveOp<mnemonic, !con((ins type:$lhs, type:$rhs), attributes),
        "$lhs `,` $rhs " # format,
        traits # [SameOperandsAndResultElementType, NN_InfersType, NN_Pointwise], type> {
  let summary = "Elementwise " # what;
  let description = "The operands broadcast as in NumPy.";
  let extraClassDefinition = !strconcat(NN_Broadcasts, NN_VerifyBroadcast);
}

def NN_AndOp : NN_ZipOp<"and", "bitwise and", NN_Integers>;
def NN_OrOp : NN_ZipOp<"or", "bitwise or", NN_Integers>;
def NN_XorOp : NN_ZipOp<"xor", "bitwise exclusive or", NN_Integers>;
def NN_Atan2Op : NN_ZipOp<"atan2", "`atan2`, as in C", NN_FloatTensor>;
def NN_PowOp : NN_ZipOp<"pow", "`pow`, as in C; of integers, truncated", NN_Tensor,
    [NN_Singular]>;

class NN_ShiftOp<string mnemonic, string what> : NN_ZipOp<mnemonic, what, NN_Integers> {
  let description = [{
    The operands broadcast as in NumPy. A count that is negative, or not below the
    width, shifts all bits out.
  }];
}

def NN_ShiftLeftOp : NN_ShiftOp<"shift_left", "`<<`">;
def NN_ShiftRightOp : NN_ShiftOp<"shift_right", "`>>`, which keeps the sign">;

class NN_DivisionOp<string mnemonic> : NN_ZipOp<mnemonic,
    mnemonic # " of a division to a whole number", NN_Tensor,
    [NN_Singular], (ins UnitAttr:$floor), "(`floor` $floor^)?"> {
  let description = [{
    The quotient is rounded towards zero, or with `floor` downwards. The operands
    broadcast as in NumPy. An integer divisor of 0 counts as 1.
  }];
}

def NN_QuotientOp : NN_DivisionOp<"quotient">;
def NN_RemainderOp : NN_DivisionOp<"remainder">;

class NN_CompareOp<string mnemonic, string sign> : NN_PrimitiveOp<mnemonic,
    (ins NN_Tensor:$lhs, NN_Tensor:$rhs), "$lhs `,` $rhs",
    [SameOperandsElementType, NN_HidesNaN, NN_Pointwise], NN_Booleans> {
  let summary = "1 where `lhs " # sign # " rhs`, and else 0";
  let description = "The operands broadcast as in NumPy. NaN is unequal to everything.";
  let extraClassDefinition = NN_VerifyBroadcast;
}

def NN_EqOp : NN_CompareOp<"eq", "==">;
def NN_NeOp : NN_CompareOp<"ne", "!=">;
def NN_LtOp : NN_CompareOp<"lt", "<">;
def NN_LeOp : NN_CompareOp<"le", "<=">;
def NN_GtOp : NN_CompareOp<"gt", ">">;
def NN_GeOp : NN_CompareOp<"ge", ">=">;

def NN_WhereOp : NN_PrimitiveOp<"where",
    (ins NN_Booleans:$condition, NN_Tensor:$yes, NN_Tensor:$no),
    "$condition `,` $yes `,` $no",
    [AllElementTypesMatch<["yes", "no", "result"]>, NN_HidesNaN, NN_KeepsMagnitude,
     NN_PassesInfinity, NN_Pointwise]> {
  let summary = "`no` where the condition is 0, and else `yes`";
  let description = "The operands broadcast as in NumPy.";
  let extraClassDefinition = NN_VerifyBroadcast;
}

//===----------------------------------------------------------------------===//
// Tensors made from numbers
//===----------------------------------------------------------------------===//

def NN_FillOp : NN_PrimitiveOp<"fill", (ins NN_Scalar:$value), "$value",
    [NN_KeepsMagnitude, NN_PassesInfinity, NN_Pointwise]> {
  let summary = "One number in every element";
  let description = "The number is converted as by `nn.convert`.";
  let hasVerifier = 0;
}

def NN_IotaOp : NN_PrimitiveOp<"iota",
    (ins NN_Scalar:$start, NN_Scalar:$step, I64Attr:$axis),
    "$start `,` $step `axis` $axis", [SameTypeOperands, NN_KeepsMagnitude, NN_Pointwise]> {
  let summary = "Evenly spaced numbers along a dimension";
  let description = [{
    At place `i` along `axis`, an element is `start + i * step`. That is computed in
    the operands' type, and then converted as by `nn.convert`.
  }];
}

//===----------------------------------------------------------------------===//
// Reading and writing at computed places
//===----------------------------------------------------------------------===//

// A place outside a tensor stands for the nearest one inside, so these ops never
// leave their memory. `nn.check_indices` makes such a place an error.
class NN_PickOp<string mnemonic, dag operands, string format, list<Trait> traits = []>
    : NN_PrimitiveOp<mnemonic, !con((ins NN_Tensor:$input), operands),
        "$input " # format,
        traits # [AllElementTypesMatch<["input", "result"]>, NN_DataMovement]>;

defvar NN_VerifySameRank = [{
  LogicalResult $cppClass::verify() { return verifyKeepsRank(*this); }
}];

def NN_IndexOp : NN_PickOp<"index",
    (ins Variadic<NN_Integers>:$indices, DenseI64ArrayAttr:$axes),
    "`[` $indices `]` `axes` $axes"> {
  let summary = "Indexing with tensors, as in NumPy";
  let description = [{
    There is a tensor of indices for each of the `axes`, which ascend, and a
    negative index counts from the end. The tensors broadcast. Their dimensions
    take the place of adjacent axes, and otherwise come first.

    ```mlir
    %y = nn.index %x[%i] axes [1] : (tensor<2x9x4xf32>, tensor<3x5xi64>) -> tensor<2x3x5x4xf32>
    ```
  }];
}

def NN_GatherOp : NN_PickOp<"gather", (ins NN_Integers:$indices, I64Attr:$axis),
    "`,` $indices `axis` $axis", [AllShapesMatch<["indices", "result"]>]> {
  let summary = "Reads each element from another place along one dimension";
  let description = "For `axis` 0, `result[i, j] = input[indices[i, j], j]`.";
}

def NN_ReverseOp : NN_PickOp<"reverse", (ins DenseI64ArrayAttr:$axes), "`axes` $axes",
    [SameOperandsAndResultShape]> {
  let summary = "Reverses the order along some dimensions";
}

def NN_TileOp : NN_PickOp<"tile", (ins), ""> {
  let summary = "Repeats a whole tensor along each dimension, up to the result's size";
  let extraClassDefinition = NN_VerifySameRank;
}

def NN_UnfoldOp : NN_PickOp<"unfold", (ins I64Attr:$axis, I64Attr:$stride),
    "`axis` $axis `stride` $stride"> {
  let summary = "The windows along one dimension";
  let description = [{
    In the result, `axis` counts the windows and a new last dimension their elements.
  }];
}

def NN_DynamicSliceOp : NN_PickOp<"dynamic_slice",
    (ins Variadic<Index>:$offsets, Variadic<Index>:$strides),
    "`offsets` `[` $offsets `]` `strides` `[` $strides `]`", [SameVariadicOperandSize]> {
  let summary = "`nn.slice` with offsets and strides that are known only in a run";
  let description = "A negative offset counts as 0.";
}

class NN_EdgePadOp<string mnemonic, string how> : NN_PickOp<mnemonic,
    (ins Variadic<Index>:$pad_begin), "`[` $pad_begin `]`"> {
  let summary = "Pads a tensor to the result's size " # how;
  let description = [{
    `pad_begin` elements go before each dimension. A negative count cuts them off.
  }];
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() {
      return verifyOnePerDimension(*this, getPadBegin());
    }
  }];
}

def NN_PadCircularOp : NN_EdgePadOp<"pad_circular", "with the elements of the other end">;
def NN_PadReflectOp : NN_EdgePadOp<"pad_reflect", "by mirroring it at its outermost elements">;
def NN_PadReplicateOp : NN_EdgePadOp<"pad_replicate", "by repeating its outermost elements">;

def NN_UpdateSliceOp : NN_PrimitiveOp<"update_slice",
    (ins NN_Tensor:$input, NN_Tensor:$update, Variadic<Index>:$offsets,
         Variadic<Index>:$strides),
    "$input `,` $update `offsets` `[` $offsets `]` `strides` `[` $strides `]`",
    [AllElementTypesMatch<["input", "update", "result"]>, SameVariadicOperandSize,
     NN_DataMovement, NN_HidesNaN]> {
  let summary = "A tensor with a slice replaced";
  let description = [{
    The input broadcasts to the result, so a single number gives padding. Along each
    dimension, element `i` of `update` goes to `offset + i * stride`, if the result
    has that place.
  }];
}

class NN_Choice<list<string> names> : StringBasedAttr<
    Or<!foreach(name, names,
        CPred<"$_self == ::mlir::StringAttr::get($_self.getContext(), \"" # name # "\")">)>,
    "one of " # !interleave(names, ", ")>;

def NN_Reduction : NN_Choice<["prod", "amax", "amin"]>;

// Where several updates go to one place, the last one stays, unless they are combined.
class NN_WriteOp<string mnemonic, dag operands, string format>
    : NN_PrimitiveOp<mnemonic,
        !con((ins NN_Tensor:$input, NN_Tensor:$updates), operands,
             (ins UnitAttr:$accumulate, OptionalAttr<NN_Reduction>:$reduce)),
        "$input `,` $updates " # format #
            " (`accumulate` $accumulate^)? (`reduce` $reduce^)?",
        [AllElementTypesMatch<["input", "updates"]>, AllTypesMatch<["input", "result"]>,
         NN_PlainArithmetic]>;

def NN_IndexPutOp : NN_WriteOp<"index_put",
    (ins Variadic<NN_Integers>:$indices, DenseI64ArrayAttr:$axes),
    "`[` $indices `]` `axes` $axes"> {
  let summary = "Replaces the elements that `nn.index` would read";
  let description = [{
    The updates broadcast to those elements, and with `accumulate` are added to them.
    `reduce` combines them in another way.
  }];
}

def NN_ScatterOp : NN_WriteOp<"scatter", (ins NN_Integers:$indices, I64Attr:$axis),
    "`,` $indices `axis` $axis"> {
  let summary = "Replaces the elements that `nn.gather` would read";
  let description = [{
    The updates are one number, or at least as large as the indices. With
    `accumulate` they are added, and `reduce` combines them in another way.
  }];
}

//===----------------------------------------------------------------------===//
// Reductions, scans and sorting
//===----------------------------------------------------------------------===//

class NN_FoldOp<string mnemonic, string what, list<Trait> traits = [],
                Type type = NN_Tensor>
    : NN_PrimitiveOp<mnemonic, (ins type:$input, DenseI64ArrayAttr:$axes),
        "$input `axes` $axes",
        traits # [SameOperandsAndResultElementType, NN_InfersType], type> {
  let summary = what # " along some dimensions";
  let description = "`axes` ascend, and stay in the result with size 1.";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() {
      return verifyReduction(*this, getAxes(), /*keepDims=*/true);
    }
    Sizes $cppClass::inferSizes(Adaptor op) {
      return reduceSizes(getSizes(op.getInput()), op.getAxes(), /*keepDims=*/true);
    }
  }];
}

def NN_AllOp : NN_FoldOp<"all", "Whether all booleans hold", [], NN_Booleans>;
def NN_AnyOp : NN_FoldOp<"any", "Whether any boolean holds", [], NN_Booleans>;
def NN_AmaxOp : NN_FoldOp<"amax", "The maximum", [NN_KeepsMagnitude]>;
def NN_AminOp : NN_FoldOp<"amin", "The minimum", [NN_KeepsMagnitude]>;
def NN_ProdOp : NN_FoldOp<"prod", "The product">;

class NN_ArgOp<string mnemonic, string what> : NN_PrimitiveOp<mnemonic,
    (ins NN_Tensor:$input, I64Attr:$axis), "$input `axis` $axis", [NN_HidesNaN],
    RankedTensorOf<[I64]>> {
  let summary = "The first place of the " # what # " along a dimension";
  let description = "That of NaN, if there is one. `axis` stays in the result with size 1.";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() {
      return verifyReduction(*this, getAxisAttr().getInt(), /*keepDims=*/true);
    }
  }];
}

def NN_ArgmaxOp : NN_ArgOp<"argmax", "maximum">;
def NN_ArgminOp : NN_ArgOp<"argmin", "minimum">;

class NN_ScanOp<string mnemonic, string what, list<Trait> traits = []>
    : NN_MapOp<mnemonic, traits, NN_Tensor, (ins I64Attr:$axis), "`axis` $axis"> {
  let summary = "The running " # what # " along a dimension";
  let description = "Floats are carried in 64 bits, as in PyTorch.";
  let hasVerifier = 1;
  let extraClassDefinition = !strconcat(NN_LikeFirstOperand, [{
    LogicalResult $cppClass::verify() { return verifyAxis(*this, getAxisAttr().getInt()); }
  }]);
}

def NN_CumprodOp : NN_ScanOp<"cumprod", "product">;
def NN_CumsumOp : NN_ScanOp<"cumsum", "sum", [NN_PlainArithmetic]>;

def NN_ArgsortOp : NN_PrimitiveOp<"argsort",
    (ins NN_Tensor:$input, I64Attr:$axis, UnitAttr:$descending),
    "$input `axis` $axis (`descending` $descending^)?", [NN_HidesNaN],
    RankedTensorOf<[I64]>> {
  let summary = "The places of the first elements in sorted order";
  let description = [{
    The result's size along `axis` says how many. Equal elements keep their order,
    and NaN is the greatest.

    ```mlir
    %top5 = nn.argsort %x axis 1 descending : (tensor<2x1000xf32>) -> tensor<2x5xi64>
    ```
  }];
}

def NN_NonzeroOp : NN_PrimitiveOp<"nonzero", (ins 1DTensorOf<[I8]>:$input), "$input",
    [], 1DTensorOf<[I64]>> {
  let summary = "The places of the first booleans that hold";
  let description = [{
    The result's size says how many, and usually comes from `nn.set_size`. If fewer
    hold, the rest of the result is arbitrary.
  }];
  let hasVerifier = 0;
}

def NN_SearchSortedOp : NN_PrimitiveOp<"search_sorted",
    (ins NN_Tensor:$sorted, NN_Tensor:$input, UnitAttr:$right),
    "$sorted `,` $input (`right` $right^)?",
    [SameOperandsElementType, AllShapesMatch<["input", "result"]>, NN_HidesNaN],
    RankedTensorOf<[I64]>> {
  let summary = "How many of some sorted numbers lie below each element";
  let description = [{
    With `right`, equal ones count too. `sorted` ascends along its last dimension. It
    is one row, or has a row for each of the input's. NaN is the greatest.
  }];
}

//===----------------------------------------------------------------------===//
// Images
//===----------------------------------------------------------------------===//

def NN_ResampleOp : NN_PrimitiveOp<"resample",
    (ins NN_Tensor:$input, 1DTensorOf<[I64]>:$starts, 2DTensorOf<[F32, I32]>:$weights,
         I64Attr:$axis),
    "$input `,` $starts `,` $weights `axis` $axis",
    [AllElementTypesMatch<["input", "weights", "result"]>, NN_PlainArithmetic]> {
  let summary = "A filter with weights of its own at each place along a dimension";
  let description = [{
    Along `axis`, `result[i]` is the sum of `weights[i, k] * input[starts[i] + k]`,
    without the terms whose weight is 0. A resize is one of these for each dimension.
  }];
}

def NN_NmsOp : NN_PrimitiveOp<"nms", (ins 2DTensorOf<[F32]>:$boxes, F32Attr:$threshold),
    "$boxes `threshold` $threshold", [NN_HidesNaN], 1DTensorOf<[I8]>> {
  let summary = "Which boxes non-maximum suppression keeps";
  let description = [{
    The boxes are rows `(x1, y1, x2, y2)`, the best first. One is kept unless its
    intersection over union with an earlier one that is kept exceeds `threshold`.
  }];
}

def NN_RoiAlignOp : NN_PrimitiveOp<"roi_align",
    (ins 4DTensorOf<[F32]>:$input, 2DTensorOf<[F32]>:$boxes, F32Attr:$scale,
         I64Attr:$samples, UnitAttr:$aligned),
    "$input `,` $boxes `scale` $scale `samples` $samples (`aligned` $aligned^)?",
    [NN_PlainArithmetic], 4DTensorOf<[F32]>> {
  let summary = "Pools regions of images to the result's size";
  let description = [{
    Each of `boxes` is a row `(image, x1, y1, x2, y2)`, whose corners are multiplied by `scale`.
    Each of its bins is the mean of `samples` by `samples` bilinear samples, or if that
    is not positive, of about one for each pixel. With `aligned`, whole coordinates lie
    between pixels; without, a region spans a pixel at least.
  }];
}

//===----------------------------------------------------------------------===//
// Recurrent layers
//===----------------------------------------------------------------------===//

def NN_CellKind : NN_Choice<["lstm", "gru", "tanh", "relu"]>;
def NN_Matrix : 2DTensorOf<[F32]>;

def NN_CellOp : NN_BaseOp<"cell", [Pure, NN_PlainArithmetic, NN_Primitive]> {
  let summary = "The gates of one step of a recurrent layer";
  let description = [{
    `from_input` and `from_hidden` are the results of the step's two linear layers,
    with the gates side by side in PyTorch's order. The results are the next hidden
    state, and for an LSTM the next cell state.

    | `kind` | Gates | `state` |
    |---|---|---|
    | `lstm` | input, forget, cell, output | the cell state |
    | `gru` | reset, update, new | the hidden state |
    | `tanh`, `relu` | one | the hidden state, which is not read |
  }];
  let arguments = (ins NN_CellKind:$kind, NN_Matrix:$from_input, NN_Matrix:$from_hidden,
                       NN_Matrix:$state, OptionalAttr<NN_OriginAttr>:$origin);
  let results = (outs Variadic<NN_Matrix>:$next);
  let assemblyFormat = !strconcat("$kind $from_input `,` $from_hidden `,` $state",
                                  NN_OriginAndTypes);
  let hasVerifier = 1;
  let extraClassDeclaration = "static int64_t countGates(StringRef kind);";
}

def NN_RecurrentOp : NN_BaseOp<"recurrent", [Pure, NN_Primitive]> {
  let summary = "One direction of one layer of an LSTM, a GRU or a plain RNN";
  let description = [{
    The input is `steps x batch x features`. The operands after it are, as in PyTorch:

    - the hidden state, and for an LSTM the cell state;
    - the weights for the input and for the hidden state;
    - their two biases, or none;
    - for an LSTM, maybe the weight that projects the hidden state.

    The results are the hidden state of each step, and then the last states. With
    `reverse`, the steps run backwards. `--nn-expand-recurrent` removes this op.

    ```mlir
    %all, %last = nn.recurrent "gru" %x, %h, %wi, %wh reverse
        : (tensor<9x1x4xf32>, tensor<1x8xf32>, tensor<24x4xf32>, tensor<24x8xf32>)
        -> (tensor<9x1x8xf32>, tensor<1x8xf32>)
    ```
  }];
  let arguments = (ins NN_CellKind:$kind, 3DTensorOf<[F32]>:$input,
                       Variadic<NN_FloatTensor>:$others, UnitAttr:$reverse,
                       OptionalAttr<NN_OriginAttr>:$origin);
  let results = (outs 3DTensorOf<[F32]>:$output, Variadic<NN_Matrix>:$last);
  let assemblyFormat = !strconcat("$kind $input `,` $others (`reverse` $reverse^)?",
                                  NN_OriginAndTypes);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    OperandRange getStates() { return getOthers().take_front(getLast().size()); }
    OperandRange getParameters() { return getOthers().drop_front(getLast().size()); }
    /// 0 is the input's layer, and 1 the hidden state's. A bias may be null.
    Value getWeight(unsigned layer) { return getParameters()[layer]; }
    Value getBias(unsigned layer) {
      return getParameters().size() < 4 ? nullptr : getParameters()[2 + layer];
    }
    Value getProjection() {
      return getParameters().size() % 2 == 0 ? nullptr : getParameters().back();
    }
  }];
}

#endif // QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_TD
