//===- QuantPatternOps.td - The ops of quant_pattern ----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD
#define QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/QuantPattern/IR/QuantPatternBase.td"
include "qopt/Dialect/QuantPattern/IR/QuantPatternAnnotations.td"
include "qopt/Support/Groups.td"
include "qopt/Support/NamedProperties.td"

class QuantPattern_Op<string mnemonic, list<Trait> traits = []>
    : Op<QuantPattern_Dialect, mnemonic, traits # [Qopt_NamedProperties]> {
  let useCustomPropertiesEncoding = 1;
}

def QuantPattern_Floats : RankedTensorOf<[F32]>;
def QuantPattern_Stored : RankedTensorOf<[I8, F16]>;
def QuantPattern_ZeroPoints : RankedTensorOf<[I32]>;

def QuantPattern_ZeroPointLikeScale : TypesMatchWith<
    "zero point has the shape of the scale", "scale", "zero_point",
    "::llvm::cast<::mlir::RankedTensorType>($_self).clone("
    "::mlir::IntegerType::get($_self.getContext(), 32))">;

class QuantPattern_QDQOp<string mnemonic, Type from, Type to>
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

def QuantPattern_QuantizeOp : QuantPattern_QDQOp<"quantize",
    QuantPattern_Floats, QuantPattern_Stored> {
  let summary = "Rounds floats to integers";
  let description = [{
    Divides by the scale in `f32`, rounds to the nearest integer with ties to
    even, adds the zero point, and saturates to the storage's range. NaN gives
    the least value of the range. With `f16` storage, it rounds to the nearest
    `f16` instead, and the zero point is not used.

    ```mlir
    %q = quant_pattern.quantize %x, %s, %z storage<i8>
        : tensor<4x8xf32>, tensor<f32> -> tensor<4x8xi8>
    ```
  }];
}

def QuantPattern_DequantizeOp : QuantPattern_QDQOp<"dequantize",
    QuantPattern_Stored, QuantPattern_Floats> {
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
    is `2^-23` for a block of zeros. Until `--quant-convert`, a `key` names the input
    in the statistics, by which its channels are evened out.

    ```mlir
    // Per token.
    %s, %z = quant_pattern.choose_qparams %x storage<i8>
        : tensor<4x8xf32> -> tensor<4x1xf32>
    ```
  }];
  let arguments = (ins QuantPattern_Floats:$input,
                       QuantPattern_StorageAttr:$storage, UnitAttr:$symmetric,
                       OptionalAttr<StrAttr>:$key);
  let results = (outs QuantPattern_Floats:$scale,
                      QuantPattern_ZeroPoints:$zero_point);
  let assemblyFormat = [{
    $input `storage` `` $storage (`symmetric` $symmetric^)? (`for` $key^)? attr-dict
    `:` type($input) `->` type($scale)
  }];
  let hasVerifier = 1;
}

def QuantPattern_ObserverOp : QuantPattern_Op<"observer", [Symbol]> {
  let summary = "Parameters that calibration will choose";
  let description = [{
    An observer sees the input of every `quantize` that takes its `qparams`, so
    values that must share parameters name the same observer. It covers
    the range that its method gives for each of them, and that range becomes
    parameters as in `choose_qparams`. Constants need no calibration. No scale
    is below the attribute `quant_pattern.min_scale`, if there is one.

    | Method | Range | `arguments` |
    |---|---|---|
    | `min_max` | all that it saw | |
    | `histogram` | the one of least squared error | |
    | `moving_average` | the running average of each batch's | the weight of the latest batch |
    | `percentile` | without the extremes on either side | the percentile |
    | `fixed` | the given one | its two ends |

    `--quant-prepare` makes observers and `--quant-convert` removes them. Until
    then, their `quantize` and `dequantize` pairs run as the identity.

    ```mlir
    quant_pattern.observer @conv1.out histogram storage<i8>
    quant_pattern.observer @conv2.out percentile [99.99] storage<u8>
    quant_pattern.observer @conv1.weight min_max storage<i8, -127:127> symmetric
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       QuantPattern_ObserverMethodAttr:$method,
                       DefaultValuedOptionalAttr<DenseF32ArrayAttr, "{}">:$arguments,
                       QuantPattern_StorageAttr:$storage, UnitAttr:$symmetric);
  let assemblyFormat = [{
    $sym_name `` $method ($arguments^)? `storage` `` $storage
    (`symmetric` $symmetric^)? attr-dict
  }];
  let hasVerifier = 1;
}

def QuantPattern_QParamsOp : QuantPattern_Op<"qparams", [
    Pure, QuantPattern_ZeroPointLikeScale,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The scale and zero point of an observer";
  let description = [{
    `--quant-convert` replaces it by constants. Statistics know the value that
    is quantized with them by the name after `for`, else by the observer's.

    ```mlir
    %s, %z = quant_pattern.qparams @conv1.weight : tensor<64x1x1x1xf32>
    %t, %y = quant_pattern.qparams @conv1.out for "pool.out" : tensor<f32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$observer, OptionalAttr<StrAttr>:$key);
  let results = (outs StaticShapeTensorOf<[F32]>:$scale,
                      QuantPattern_ZeroPoints:$zero_point);
  let assemblyFormat = "$observer (`for` $key^)? attr-dict `:` type($scale)";
  let extraClassDeclaration = [{
    StringRef getValueName() { return getKey().value_or(getObserver()); }
  }];
}

def QuantPattern_ObserveOp : QuantPattern_Op<"observe",
    [MemoryEffects<[MemWrite]>]> {
  let summary = "Adds a tensor to the statistics of an observer";
  let description = [{
    With a `rate`, the statistics
    also hold a moving average of the range. With an `axis`, they also describe
    each channel along that dimension. NaN or infinity is an error, but an `optional`
    observer leaves out a tensor with infinity. `--quant-instrument` makes this op,
    and `--convert-linalg-to-plan` removes it.

    ```mlir
    quant_pattern.observe "conv1.out" %y : tensor<1x4x8x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$observer, QuantPattern_Floats:$input,
                       OptionalAttr<F32Attr>:$rate, OptionalAttr<I64Attr>:$axis,
                       UnitAttr:$is_optional);
  let assemblyFormat = [{
    $observer $input (`rate` $rate^)? (`axis` $axis^)? (`optional` $is_optional^)?
    attr-dict `:` type($input)
  }];
  let hasVerifier = 1;
}

def QuantPattern_FusedOp : QuantPattern_Op<"fused", [Qopt_GroupTraits<"YieldOp">]> {
  let summary = "Ops that are quantized as one";
  let description = [{
    Nothing is rounded between the ops of the region. They are quantized as the
    backend's `pattern` says, and stay in float if there is none. `result_name` is
    what statistics call the result, if a fold has removed the op that it is named
    after, and `note` says why the ops are not fused with a neighbour.

    `--quant-fuse` makes this op. `--quant-insert-qdq` puts q/dq pairs around it, and
    sets `shares` if they must have one observer. `--quant-inline-fused` removes it.

    ```mlir
    %y = quant_pattern.fused pattern "linear" -> tensor<1x4xf32> {
      %0 = nn.linear %x, %w : (tensor<1x8xf32>, tensor<4x8xf32>) -> tensor<1x4xf32>
      %1 = nn.relu %0 : (tensor<1x4xf32>) -> tensor<1x4xf32>
      quant_pattern.yield %1 : tensor<1x4xf32>
    }
    ```
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$pattern,
                       OptionalAttr<StrAttr>:$result_name,
                       OptionalAttr<StrAttr>:$note, UnitAttr:$shares);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$members);
  let assemblyFormat = [{
    oilist(`pattern` $pattern | `result_name` $result_name | `note` $note |
           `shares` $shares)
    attr-dict-with-keyword `->` type($results) $members
  }];
}

def QuantPattern_YieldOp : Op<QuantPattern_Dialect, "yield",
    [HasParent<"FusedOp">, Pure, Terminator]> {
  let summary = "Gives the results of a `fused` op";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* Yields nothing. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def QuantPattern_SummaryOp : QuantPattern_Op<"summary", [MemoryEffects<[MemWrite]>]> {
  let summary = "What calibration saw of a value";
  let description = [{
    The passes within `--quant-convert` hand on in this op what they know of each
    value that has a static q/dq pair, or a dynamic one with a `key`. `--quant-summarize` makes it, and
    `--quant-fold-weights` removes it.

    | Attribute | Meaning |
    |---|---|
    | `key` | the value's name in the statistics |
    | `range` | its range, if it shared no observer |
    | `typical` | the median magnitude of the elements that are not next to zero; 0 if only the name is known |
    | `channels` | the minimum, maximum, mean and mean square of one channel after the other |
    | `sensitive` | why the value must not be rounded with static parameters |

    ```mlir
    quant_pattern.summary "fc.out" %y range [-1.0, 3.0] typical 0.5 : tensor<1x4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$key, QuantPattern_Floats:$input,
                       DenseF32ArrayAttr:$range, F32Attr:$typical,
                       DefaultValuedOptionalAttr<DenseF32ArrayAttr, "{}">:$channels,
                       OptionalAttr<StrAttr>:$sensitive);
  let assemblyFormat = [{
    $key $input `range` $range `typical` $typical
    (`channels` $channels^)? (`sensitive` $sensitive^)? attr-dict `:` type($input)
  }];
  let hasVerifier = 1;
}

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_TD
