//===- QuantPatternAnnotations.td - Encodings on ops ----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNANNOTATIONS_TD
#define QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNANNOTATIONS_TD

include "qopt/Dialect/QuantPattern/IR/QuantPatternBase.td"

def QuantPattern_EncodingKind : QuantPattern_Enum<"EncodingKind",
    "way to give a tensor its parameters", [
  I32EnumCase<"PerTensor", 0, "per_tensor">,
  I32EnumCase<"PerChannel", 1, "per_channel">,
  I32EnumCase<"PerGroup", 2, "per_group">,
  I32EnumCase<"Dynamic", 3, "dynamic">,
  I32EnumCase<"DynamicSymmetric", 4, "dynamic_symmetric">,
]>;

def QuantPattern_EncodingAttr : AttrDef<QuantPattern_Dialect, "Encoding"> {
  let mnemonic = "encoding";
  let summary = "How a value is quantized";
  let description = [{
    The `scale` is in `f32` and the `zero_point` in `i32`, and they have one shape.

    | Kind | Parameters |
    |---|---|
    | `per_tensor` | of rank 0 |
    | `per_channel` | of rank 1, with one for each position along `axis` |
    | `per_group` | of the value's rank; they split each dimension into equal blocks |
    | `dynamic`, `dynamic_symmetric` | none: `choose_qparams` gives them in every run, in the shape `blocks`, or else for the whole tensor |

    ```mlir
    #quant_pattern.encoding<per_channel, storage = <i8, -127:127>,
        scale = dense<[0.5, 0.25]> : tensor<2xf32>,
        zero_point = dense<0> : tensor<2xi32>, axis = 0>
    #quant_pattern.encoding<dynamic, storage = <i8>, blocks = [4, 1]>
    ```
  }];
  let parameters = (ins
    EnumParameter<QuantPattern_EncodingKind>:$kind,
    "StorageAttr":$storage,
    OptionalParameter<"::mlir::DenseElementsAttr">:$scale,
    OptionalParameter<"::mlir::DenseElementsAttr">:$zero_point,
    OptionalParameter<"std::optional<int64_t>">:$axis,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$blocks);
  let assemblyFormat = [{
    `<` $kind `,` struct($storage, $scale, $zero_point, $axis, $blocks) `>`
  }];
  let genVerifyDecl = 1;
}

def QuantPattern_RequantizeAttr : AttrDef<QuantPattern_Dialect, "Requantize"> {
  let mnemonic = "requantize";
  let summary = "A user that wants a value in other parameters than it is made in";
  let description = [{
    The op whose `quant_pattern.user` is `user` reads the value as its
    `operand`, through a chain of q/dq ops. The chain begins with an encoding of this
    `kind`, and ends with the encoding `to`. `result` says which result of the
    annotated op the value is.

    ```mlir
    #quant_pattern.requantize<per_tensor, user = "head", operand = 0,
        to = <per_tensor, storage = <u8>, scale = dense<0.5> : tensor<f32>,
              zero_point = dense<128> : tensor<i32>>>
    ```
  }];
  let parameters = (ins
    EnumParameter<QuantPattern_EncodingKind>:$kind,
    DefaultValuedParameter<"unsigned", "0">:$result,
    "::mlir::StringAttr":$user,
    "unsigned":$operand,
    "EncodingAttr":$to);
  let assemblyFormat = "`<` $kind `,` struct($result, $user, $operand, $to) `>`";
}

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNANNOTATIONS_TD
