//===- QuantPatternOps.td - The ops of quant_pattern ----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD
#define QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/QuantPattern/IR/QuantPatternBase.td"

class QuantPattern_Op<string mnemonic, list<Trait> traits = []>
    : Op<QuantPattern_Dialect, mnemonic, traits>;

def QuantPattern_Floats : RankedTensorOf<[F32]>;
def QuantPattern_Integers : RankedTensorOf<[I8]>;
def QuantPattern_ZeroPoints : RankedTensorOf<[I32]>;

def QuantPattern_ZeroPointLikeScale : TypesMatchWith<
    "zero point has the shape of the scale", "scale", "zero_point",
    "::llvm::cast<::mlir::RankedTensorType>($_self).clone("
    "::mlir::IntegerType::get($_self.getContext(), 32))">;

class QuantPattern_CastOp<string mnemonic, Type from, Type to>
    : QuantPattern_Op<mnemonic, [Pure, QuantPattern_ZeroPointLikeScale,
                                 AllShapesMatch<["input", "result"]>]> {
  let arguments = (ins from:$input, QuantPattern_Floats:$scale,
                       QuantPattern_ZeroPoints:$zero_point,
                       QuantPattern_StorageAttr:$storage);
  let results = (outs to:$result);
  let assemblyFormat = [{
    $input `,` $scale `,` $zero_point `storage` `` $storage attr-dict
    `:` type($input) `,` type($scale) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QuantPattern_QuantizeOp : QuantPattern_CastOp<"quantize",
    QuantPattern_Floats, QuantPattern_Integers> {
  let summary = "Rounds floats to integers";
  let description = [{
    Divides by the scale in `f32`, rounds to the nearest integer with ties to
    even, adds the zero point, and saturates to the storage's range. NaN gives
    the least value of the range.

    ```mlir
    %q = quant_pattern.quantize %x, %s, %z storage<i8>
        : tensor<4x8xf32>, tensor<f32> -> tensor<4x8xi8>
    ```
  }];
}

def QuantPattern_DequantizeOp : QuantPattern_CastOp<"dequantize",
    QuantPattern_Integers, QuantPattern_Floats> {
  let summary = "The floats that integers stand for";
  let description = [{
    `(input - zero_point) * scale`. The subtraction does not wrap around.

    ```mlir
    %y = quant_pattern.dequantize %q, %s, %z storage<i8>
        : tensor<4x8xi8>, tensor<f32> -> tensor<4x8xf32>
    ```
  }];
}

def QuantPattern_ChooseQParamsOp : QuantPattern_Op<"choose_qparams",
    [Pure, QuantPattern_ZeroPointLikeScale]> {
  let summary = "Computes a scale and a zero point in every run";
  let description = [{
    Takes the least and the greatest element of each block, widened to include
    zero. An affine result maps that range onto the storage's. A `symmetric` one
    puts the zero point in the middle of the storage's range, and maps the
    greater magnitude onto the nearer end. The scale is never below `2^-126`, and
    is `2^-23` for a block of zeros.

    ```mlir
    // Per token.
    %s, %z = quant_pattern.choose_qparams %x storage<i8>
        : tensor<4x8xf32> -> tensor<4x1xf32>
    ```
  }];
  let arguments = (ins QuantPattern_Floats:$input,
                       QuantPattern_StorageAttr:$storage, UnitAttr:$symmetric);
  let results = (outs QuantPattern_Floats:$scale,
                      QuantPattern_ZeroPoints:$zero_point);
  let assemblyFormat = [{
    $input `storage` `` $storage (`symmetric` $symmetric^)? attr-dict
    `:` type($input) `->` type($scale)
  }];
  let hasVerifier = 1;
}

def QuantPattern_ObserverOp : QuantPattern_Op<"observer", [Symbol]> {
  let summary = "Parameters that calibration will choose";
  let description = [{
    An observer sees the input of every `quantize` that takes its `qparams`, so
    values that must share parameters name the same observer. `min_max` covers
    all that it saw; `histogram` takes the range of least squared error. The
    range becomes parameters as in `choose_qparams`.

    `--quant-prepare` makes observers and `--quant-convert` removes them. Until
    then, their `quantize` and `dequantize` pairs run as the identity.

    ```mlir
    quant_pattern.observer @conv1.out histogram storage<i8>
    quant_pattern.observer @conv1.weight min_max storage<i8, -127:127> symmetric
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       QuantPattern_ObserverMethodAttr:$method,
                       QuantPattern_StorageAttr:$storage, UnitAttr:$symmetric);
  let assemblyFormat = [{
    $sym_name $method `storage` `` $storage (`symmetric` $symmetric^)? attr-dict
  }];
}

def QuantPattern_QParamsOp : QuantPattern_Op<"qparams", [
    Pure, QuantPattern_ZeroPointLikeScale,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The scale and zero point of an observer";
  let description = [{
    `--quant-convert` replaces it by constants.

    ```mlir
    %s, %z = quant_pattern.qparams @conv1.weight : tensor<64x1x1x1xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$observer);
  let results = (outs StaticShapeTensorOf<[F32]>:$scale,
                      QuantPattern_ZeroPoints:$zero_point);
  let assemblyFormat = "$observer attr-dict `:` type($scale)";
}

def QuantPattern_ObserveOp : QuantPattern_Op<"observe",
    [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds a tensor to the statistics of an observer";
  let description = [{
    The order of the elements does not matter. `--quant-instrument` makes this
    op, and `--convert-linalg-to-plan` removes it.

    ```mlir
    quant_pattern.observe "conv1.out" %y : tensor<1x4x8x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$observer, QuantPattern_Floats:$input);
  let assemblyFormat = "$observer $input attr-dict `:` type($input)";
}

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD
