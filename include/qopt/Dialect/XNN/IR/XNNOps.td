//===- XNNOps.td - The ops of the xnn dialect -----------------------------===//

#ifndef QOPT_DIALECT_XNN_IR_XNNOPS_TD
#define QOPT_DIALECT_XNN_IR_XNNOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/XNN/IR/XNNInterfaces.td"
include "qopt/Support/Groups.td"
include "qopt/Support/NamedProperties.td"

def XNN_Dialect : Dialect {
  let name = "xnn";
  let cppNamespace = "::mlir::qopt::xnn";
  let summary = "XNNPACK's subgraph API";
  let description = [{
    Each op is one node of an XNNPACK subgraph: channels come last, clamps are
    folded in, and quantized values carry their parameters in a `!quant.uniform`
    element type. The verifiers are XNNPACK's limits, those that it checks and
    those that it only assumes, so what verifies will load and be right.

    Every tensor has known sizes, is of rank 6 at most and is not empty. An
    activation is `f32`, or signed 8-bit over the full range with one scale.

    These ops live in *delegates*: private, `no_inline` functions with the unit
    attribute `xnn.delegate`. `--xnn-partition` makes the functions and
    `--convert-nn-to-xnn` the ops, with a `quant.scast` where a quantized value
    enters or leaves. Where `--xnn-partition` had options, the module records
    them in the string `xnn.options`.
  }];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
  let discardableAttrs = (ins "::mlir::UnitAttr":$delegate,
                              "::mlir::StringAttr":$options);
  let hasOperationAttrVerify = 1;
}

class XNN_HasAttributes<dag operands> {
  bit result = !not(!empty(!filter(i, !range(!size(operands)),
      !initialized(!getdagarg<Attr>(operands, i)))));
}

class XNN_Op<string mnemonic, dag operands, string format,
             list<Trait> traits = []>
    : Op<XNN_Dialect, mnemonic, traits # [Pure] # !if(
          XNN_HasAttributes<operands>.result, [Qopt_NamedProperties], []<Trait>)> {
  let useCustomPropertiesEncoding = 1;
  let arguments = operands;
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

class XNN_NodeOp<string mnemonic, dag operands, string format,
                 list<Trait> traits = []>
    : XNN_Op<mnemonic, operands, format, traits # [
        DeclareOpInterfaceMethods<XNN_NodeOpInterface, ["checkOwnLimits"]>]>;

// A node that limits its result to a range of real values.
class XNN_ClampedOp<string mnemonic, dag operands, string format,
                    list<Trait> traits = []>
    : XNN_NodeOp<mnemonic,
        !con(operands, (ins OptionalAttr<F32Attr>:$min, OptionalAttr<F32Attr>:$max)),
        format # " (`min` $min^)? (`max` $max^)?", traits>;

def XNN_ConstantOp : XNN_Op<"constant", (ins ElementsAttr:$value), ""> {
  let summary = "A static value";
  let description = [{
    The attribute holds the stored integers of a quantized result.

    ```mlir
    %c = xnn.constant dense<[1, 2]> : tensor<2xi8> -> tensor<2x!quant.uniform<i8:f32, 0.5>>
    ```
  }];
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def XNN_ConvertOp : XNN_NodeOp<"convert", (ins AnyRankedTensor:$input), "$input",
    [XNN_AnyLayout, SameOperandsAndResultShape]> {
  let summary = "Quantizes or dequantizes";
  let description = "One side is `f32` and the other is quantized.";
  let hasVerifier = 0;
}

//===----------------------------------------------------------------------===//
// Layers with parameters
//===----------------------------------------------------------------------===//

class XNN_ConvolutionLikeOp<string mnemonic> : XNN_ClampedOp<mnemonic,
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter,
         Optional<AnyRankedTensor>:$bias, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, DefaultValuedAttr<I64Attr, "1">:$groups,
         UnitAttr:$dynamic),
    [{ $input `,` $filter (`,` $bias^)? `strides` $strides
       `dilations` $dilations `padding` $pad_begin $pad_end
       (`groups` $groups^)? (`dynamic` $dynamic^)? }]> {
  let extraClassDeclaration = "SmallVector<Window> getWindows();";
}

def XNN_ConvolutionOp : XNN_ConvolutionLikeOp<"convolution"> {
  let summary = "Convolution in two dimensions";
  let description = [{
    The input is `N x H x W x C` and the filter `O x KH x KW x C/groups`. The
    types and limits are those of `xnn.fully_connected`, except that filter and
    bias are always constants, and that `dynamic` quantizes each image as a
    whole and takes no groups of scales.
  }];
}

def XNN_DeconvolutionOp : XNN_ConvolutionLikeOp<"deconvolution"> {
  let summary = "Transposed convolution in two dimensions";
  let description = [{
    The operands are those of `xnn.convolution`. The padding is cut from the
    result. Negative padding at the end extends it, by less than the stride. The
    result is at least as large as the stride.
  }];
}

def XNN_FullyConnectedOp : XNN_ClampedOp<"fully_connected",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter,
         Optional<AnyRankedTensor>:$bias, UnitAttr:$dynamic),
    "$input `,` $filter (`,` $bias^)? (`dynamic` $dynamic^)?"> {
  let summary = "Fully connected layer";
  let description = [{
    The input is `... x K` and the filter `O x K`. Filter and bias are constants
    unless all is `f32`. A quantized filter is signed, with zero points of 0.

    | Input and result | Filter | Bias |
    |---|---|---|
    | `f32` | `f32`; or `f16` or quantized, and widened | `f32` |
    | `f32`, `dynamic` | a scale for each output channel, or 4 bits in groups | `f32` |
    | quantized | a scale for each output channel | `i32`, in units of input scale x filter scale |
    | quantized, and `f32` | a scale for each output channel | `f32` |

    `dynamic` quantizes each row of the input in every run. Its groups hold a
    multiple of 32 weights, and their scales are bfloat16 values.

    With a quantized result, input scale x filter scale / result scale lies in
    [2^-32, 2^8). A sum of integer products cannot overflow 32 bits.
  }];
}

def XNN_BatchMatrixMultiplyOp : XNN_NodeOp<"batch_matrix_multiply",
    (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs, UnitAttr:$transposes_rhs),
    "$lhs `,` $rhs (`transposed` $transposes_rhs^)?"> {
  let summary = "Batched matrix multiplication, with broadcasting";
  let description = [{
    The operands are `f32`, and have the same rank. With `transposed`, the last two
    dimensions of the second are swapped, which XNNPACK does as it packs them.
  }];
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

class XNN_BinaryOp<string mnemonic, string what, string limit = "">
    : XNN_ClampedOp<mnemonic, (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs),
                    "$lhs `,` $rhs", [XNN_AnyLayout]> {
  let summary = "Elementwise " # what # ", with broadcasting";
  let description = !if(!empty(limit), "The values are `f32`.",
                        "When the values are quantized, " # limit # ".");
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }];
}

defvar sumLimit = "each operand's scale / result scale lies in [2^-10, 2^8)";
def XNN_AddOp : XNN_BinaryOp<"add", "sum", sumLimit>;
def XNN_SubtractOp : XNN_BinaryOp<"subtract", "difference", sumLimit>;
def XNN_MultiplyOp : XNN_BinaryOp<"multiply", "product",
    "the product of the operands' scales / result scale lies in [2^-16, 2^8)">;

def XNN_DivideOp : XNN_BinaryOp<"divide", "quotient">;
def XNN_MaximumOp : XNN_BinaryOp<"maximum", "maximum">;
def XNN_MinimumOp : XNN_BinaryOp<"minimum", "minimum">;

def XNN_UnaryKind : I32EnumAttr<"UnaryKind", "function of one element", [
  I32EnumAttrCase<"Abs", 0, "abs">,
  I32EnumAttrCase<"Elu", 1, "elu">,
  I32EnumAttrCase<"Gelu", 2, "gelu">,
  I32EnumAttrCase<"Hardswish", 3, "hardswish">,
  I32EnumAttrCase<"LeakyRelu", 4, "leaky_relu">,
  I32EnumAttrCase<"Negate", 5, "negate">,
  I32EnumAttrCase<"Sigmoid", 6, "sigmoid">,
  I32EnumAttrCase<"Tanh", 7, "tanh">,
]> {
  let cppNamespace = XNN_Dialect.cppNamespace;
}

def XNN_UnaryOp : XNN_NodeOp<"unary",
    (ins XNN_UnaryKind:$kind, AnyRankedTensor:$input,
         DefaultValuedAttr<F32Attr, "0.0">:$alpha),
    "$kind $input (`alpha` $alpha^)?",
    [XNN_AnyLayout, SameOperandsAndResultShape]> {
  let summary = "Applies a function to each element";
  let description = [{
    `alpha` is the factor of `elu`, or the slope of `leaky_relu`. For a
    quantized `leaky_relu`, input scale / result scale lies in [2^-8, 2^7), as
    does its product with the slope's magnitude.
  }];
  let hasVerifier = 0;
}

def XNN_ClampOp : XNN_ClampedOp<"clamp", (ins AnyRankedTensor:$input), "$input",
    [XNN_AnyLayout, SameOperandsAndResultShape]> {
  let summary = "Limits each element to a range";
  let description = "Input and result have the same element type.";
  let hasVerifier = 0;
}

//===----------------------------------------------------------------------===//
// Pools and reductions
//===----------------------------------------------------------------------===//

def XNN_MaxPoolingOp : XNN_ClampedOp<"max_pooling",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
         DenseI64ArrayAttr:$pad_begin, DenseI64ArrayAttr:$pad_end),
    [{ $input `kernel` $kernel `strides` $strides `dilations` $dilations
       `padding` $pad_begin $pad_end }]> {
  let summary = "The greatest element of each window";
  let description = [{
    The input is `N x H x W x C`, and has the result's element type. The kernel
    is not 1 x 1, no stride exceeds it, and a dilated pool has no padding.
  }];
  let extraClassDeclaration = "SmallVector<Window> getWindows();";
}

def XNN_AveragePoolingOp : XNN_ClampedOp<"average_pooling",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$kernel,
         DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end),
    "$input `kernel` $kernel `strides` $strides `padding` $pad_begin $pad_end"> {
  let summary = "The mean of each window";
  let description = [{
    The input is `N x H x W x C`, in `f32`. The padding is left out of the count.
    No output row may reach into both the top and the bottom padding.
  }];
  let extraClassDeclaration = "SmallVector<Window> getWindows();";
}

def XNN_MeanOp : XNN_NodeOp<"mean",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes), "$input `axes` $axes"> {
  let summary = "The mean along some dimensions";
  let description = [{
    `axes` ascend, and stay in the result with size 1. A quantized mean takes
    fewer than 2^23 elements, so that their sum fits 32 bits. A float one of
    more than 2^11, or of a dynamic length, needs a `plan.mean`.
  }];
}

def XNN_SumOp : XNN_NodeOp<"sum",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$axes), "$input `axes` $axes"> {
  let summary = "The sum along some dimensions";
  let description = [{
    It is like `xnn.mean`, but only in `f32`. It takes a static 2^16 elements at most.
    Its sum begins to lose precision at 2^11, so the partitioner makes no longer one.
  }];
}

def XNN_SoftmaxOp : XNN_NodeOp<"softmax", (ins AnyRankedTensor:$input), "$input",
    [SameOperandsAndResultShape]> {
  let summary = "Softmax along the last dimension, in `f32`";
  let hasVerifier = 0;
}

def XNN_ResizeBilinearOp : XNN_NodeOp<"resize_bilinear",
    (ins AnyRankedTensor:$input, UnitAttr:$align_corners),
    "$input (`align_corners` $align_corners^)?"> {
  let summary = "Interpolates an image to the result's size";
  let description = [{
    The input is `N x H x W x C`, and has the result's element type. Each size
    is below 2^24.
  }];
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

def XNN_ReshapeOp : XNN_NodeOp<"reshape", (ins AnyRankedTensor:$input), "$input"> {
  let summary = "The same elements in the result's shape";
  let description = "Input and result have the same element type.";
  let builders = [OpBuilder<(ins "Value":$input, "ArrayRef<Size>":$sizes)>];
}

def XNN_TransposeOp : XNN_NodeOp<"transpose",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$permutation),
    "$input $permutation"> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input. Both
    have the same element type, and rank 1 or more.
  }];
  let builders = [
    OpBuilder<(ins "Value":$input, "ArrayRef<int64_t>":$permutation)>
  ];
}

def XNN_ConcatenateOp : XNN_NodeOp<"concatenate",
    (ins Variadic<AnyRankedTensor>:$inputs, I64Attr:$axis), "$inputs `axis` $axis"> {
  let summary = "Joins tensors along a dimension";
  let description = "There are 2 to 5 inputs, of the result's element type.";
}

def XNN_PadOp : XNN_NodeOp<"pad",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, F32Attr:$value),
    "$input $pad_begin $pad_end `value` $value"> {
  let summary = "Surrounds a tensor with a real value";
  let description = "Input and result have the same element type, and rank 1 or more.";
}

def XNN_SliceOp : XNN_NodeOp<"slice",
    (ins AnyRankedTensor:$input, DenseI64ArrayAttr:$offsets),
    "$input `offsets` $offsets"> {
  let summary = "A box of adjacent elements, of the result's shape";
  let description = "Input and result have the same element type, and rank 1 or more.";
}

//===----------------------------------------------------------------------===//
// Partitioning
//===----------------------------------------------------------------------===//

def XNN_Precision : I32EnumAttr<"Precision", "arithmetic of a match", [
  I32EnumAttrCase<"Float", 0, "fp32">,
  I32EnumAttrCase<"Static", 1, "static">,
  I32EnumAttrCase<"Dynamic", 2, "dynamic">,
  I32EnumAttrCase<"WeightOnly", 3, "weight_only">,
  I32EnumAttrCase<"Half", 4, "fp16">,
]> {
  let cppNamespace = XNN_Dialect.cppNamespace;
}

def XNN_MatchOp : Op<XNN_Dialect, "match",
    [Qopt_GroupTraits<"YieldOp">, Qopt_NamedProperties]> {
  let summary = "Ops that XNNPACK runs as one";
  let description = [{
    The region holds a layer, then maybe a clamp, and for a `static` layer the
    `quantize` of the result, which one with a weight may lack. Or it holds a `quantize` or a `dequantize` alone. The
    ops that dequantize the operands stay outside, since other matches may read
    them too. `remark` says why the match does not run as the graph quantizes it.

    `--xnn-match` makes this op, and `--xnn-outline` and `--convert-matches-to-xnn`
    remove it.

    ```mlir
    %y = xnn.match fp32 -> tensor<1x4xf32> {
      %0 = nn.linear %x, %w : (tensor<1x8xf32>, tensor<4x8xf32>) -> tensor<1x4xf32>
      xnn.yield %0 : tensor<1x4xf32>
    }
    ```
  }];
  let useCustomPropertiesEncoding = 1;
  let arguments = (ins XNN_Precision:$precision, UnitAttr:$weight_is_input,
                       OptionalAttr<StrAttr>:$remark);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$members);
  let assemblyFormat = [{
    $precision oilist(`weight_is_input` $weight_is_input | `remark` $remark)
    attr-dict-with-keyword `->` type($results) $members
  }];
}

def XNN_YieldOp : Op<XNN_Dialect, "yield", [HasParent<"MatchOp">, Pure, Terminator]> {
  let summary = "Gives the result of a match";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* Yields nothing. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // QOPT_DIALECT_XNN_IR_XNNOPS_TD
