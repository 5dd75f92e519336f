//===- XNNOps.td - The ops of the xnn dialect -----------------------------===//

#ifndef QOPT_DIALECT_XNN_IR_XNNOPS_TD
#define QOPT_DIALECT_XNN_IR_XNNOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/XNN/IR/XNNInterfaces.td"

def XNN_Dialect : Dialect {
  let name = "xnn";
  let cppNamespace = "::mlir::qopt::xnn";
  let summary = "XNNPACK's subgraph API";
  let description = [{
    Each op is one node of an XNNPACK subgraph: channels come last, clamps are
    folded in, and quantized values carry their parameters in a `!quant.uniform`
    element type. The verifiers are XNNPACK's limits, those that it checks and
    those that it only assumes, so what verifies will load and be right.

    Every tensor has a static shape of rank 6 at most and is not empty. An
    activation is `f32`, or signed 8-bit over the full range with one scale.

    These ops live in *delegates*: private, `no_inline` functions with the unit
    attribute `xnn.delegate`. `--xnn-partition` makes the functions and
    `--convert-nn-to-xnn` the ops, with a `quant.scast` where a quantized value
    enters or leaves.
  }];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
  let discardableAttrs = (ins "::mlir::UnitAttr":$delegate);
  let hasOperationAttrVerify = 1;
}

class XNN_Op<string mnemonic, dag operands, string format,
             list<Trait> traits = []>
    : Op<XNN_Dialect, mnemonic, traits # [Pure]> {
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

def XNN_ConvolutionOp : XNN_ClampedOp<"convolution",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter,
         Optional<AnyRankedTensor>:$bias, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$pad_begin,
         DenseI64ArrayAttr:$pad_end, DefaultValuedAttr<I64Attr, "1">:$groups),
    [{ $input `,` $filter (`,` $bias^)? `strides` $strides
       `dilations` $dilations `padding` $pad_begin $pad_end
       (`groups` $groups^)? }]> {
  let summary = "Convolution in two dimensions";
  let description = [{
    The input is `N x H x W x C` and the filter `O x KH x KW x C/groups`. The
    types and limits are those of `xnn.fully_connected`.
  }];
  let extraClassDeclaration = "SmallVector<Window> getWindows();";
}

def XNN_FullyConnectedOp : XNN_ClampedOp<"fully_connected",
    (ins AnyRankedTensor:$input, AnyRankedTensor:$filter,
         Optional<AnyRankedTensor>:$bias),
    "$input `,` $filter (`,` $bias^)?"> {
  let summary = "Fully connected layer";
  let description = [{
    The input is `... x K` and the filter `O x K`. Filter and bias are constants.
    Either all is `f32`, or input and result are quantized, and then:

    - the filter has a scale for each output channel, and zero points of 0;
    - the bias is `i32`, in units of input scale x filter scale;
    - input scale x filter scale / result scale lies in [2^-32, 2^8);
    - the bias and the sum of products cannot overflow 32 bits.
  }];
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

class XNN_BinaryOp<string mnemonic, string what, string limit>
    : XNN_ClampedOp<mnemonic, (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs),
                    "$lhs `,` $rhs", [XNN_AnyLayout]> {
  let summary = "Elementwise " # what # ", with broadcasting";
  let description = "When the values are quantized, " # limit # ".";
  let extraClassDefinition = [{
    LogicalResult $cppClass::verify() { return verifyBroadcast(*this); }
  }];
}

defvar sumLimit = "each operand's scale / result scale lies in [2^-10, 2^8)";
def XNN_AddOp : XNN_BinaryOp<"add", "sum", sumLimit>;
def XNN_SubtractOp : XNN_BinaryOp<"subtract", "difference", sumLimit>;
def XNN_MultiplyOp : XNN_BinaryOp<"multiply", "product",
    "the product of the operands' scales / result scale lies in [2^-16, 2^8)">;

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
    fewer than 2^23 elements, so that their sum fits 32 bits. A float one takes
    2^16 at most, beyond which its sum loses precision.
  }];
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

def XNN_ReshapeOp : XNN_NodeOp<"reshape", (ins AnyRankedTensor:$input), "$input"> {
  let summary = "The same elements in the result's shape";
  let description = "Input and result have the same element type.";
  let builders = [OpBuilder<(ins "Value":$input, "ArrayRef<int64_t>":$shape)>];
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

#endif // QOPT_DIALECT_XNN_IR_XNNOPS_TD
