//===- QuantPatternBase.td - Dialect and attributes -----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNBASE_TD
#define QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def QuantPattern_Dialect : Dialect {
  let name = "quant_pattern";
  let cppNamespace = "::mlir::qopt::quant_pattern";
  let summary = "Quantization as ops around float computations";
  let description = [{
    A quantized op is a float op between `dequantize` and `quantize`. Such a
    graph runs as it stands, and is the reference that delegates are held to.
    A `quantize` and `dequantize` pair never folds away. An op with the unit
    attribute `quant_pattern.keep_float` is only between its neighbours' pairs,
    and runs in float. A static layer with `quant_pattern.float_result` is meant to
    have no `quantize` after it.

    The scale (`f32`) and the zero point (`i32`) are operands of one shape, and
    that shape is the granularity. It has rank 0, or the rank of the data and
    splits each dimension into equal blocks:

    | Data | Parameters | Granularity |
    |---|---|---|
    | `64x128` | rank 0 | per tensor |
    | `64x128` | `64x1` | per channel of a weight, or per token |
    | `64x128` | `64x4` | per group of 32 |

    `--quant-prepare` makes these ops. `--convert-nn-to-xnn` and
    `--convert-quant-pattern-to-linalg` remove them. Until `--quant-convert`,
    the module has four attributes: `quant_pattern.model` and
    `quant_pattern.graph`, digests of the float model that tie statistics to it,
    and `quant_pattern.config` and `quant_pattern.backend`, with which observers
    can be placed again. Within `--quant-convert`, `quant_pattern.narrowed_config`
    holds a config that returns ops to float.

    `--quant-annotate` writes three more. `quant_pattern.encodings` has an
    encoding, or `unit`, for each result of an op, or one for an argument of a
    function. `quant_pattern.requantize` beside it lists the users that want
    other parameters, and `quant_pattern.user` gives each of those its name.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::StringAttr":$model,
                              "::mlir::StringAttr":$graph,
                              "::mlir::StringAttr":$config,
                              "::mlir::StringAttr":$narrowed_config,
                              "::mlir::StringAttr":$backend,
                              "::mlir::UnitAttr":$keep_float,
                              "::mlir::UnitAttr":$float_result,
                              "::mlir::FloatAttr":$min_scale,
                              "::mlir::ArrayAttr":$encodings,
                              "::mlir::ArrayAttr":$requantize,
                              "::mlir::StringAttr":$user);
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
}

class QuantPattern_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = QuantPattern_Dialect.cppNamespace;
}

def QuantPattern_StorageKind : QuantPattern_Enum<"StorageKind", "storage type", [
  I32EnumCase<"I8", 0, "i8">,
  I32EnumCase<"U8", 1, "u8">,
  I32EnumCase<"F16", 2, "f16">,
]>;

def QuantPattern_ObserverMethod : QuantPattern_Enum<"ObserverMethod",
    "way to choose a range", [
  I32EnumCase<"MinMax", 0, "min_max">,
  I32EnumCase<"Histogram", 1, "histogram">,
  I32EnumCase<"MovingAverage", 2, "moving_average">,
  I32EnumCase<"Percentile", 3, "percentile">,
  I32EnumCase<"Fixed", 4, "fixed">,
]>;

def QuantPattern_ObserverMethodAttr
    : EnumAttr<QuantPattern_Dialect, QuantPattern_ObserverMethod, "method">;

def QuantPattern_StorageAttr : AttrDef<QuantPattern_Dialect, "Storage"> {
  let mnemonic = "storage";
  let summary = "The values that a quantized element may take";
  let description = [{
    A type, `i8` or `u8`, and optionally a narrower range within it. Tensors of
    either have the signless element type `i8`; four bits are `i8, -8:7`. Or
    `f16`, whose range is always that of its finite values.

    ```mlir
    #quant_pattern.storage<u8>
    #quant_pattern.storage<i8, -127:127>
    ```
  }];
  let parameters = (ins "StorageKind":$kind, "int32_t":$min, "int32_t":$max);
  let builders = [
    AttrBuilder<(ins "StorageKind":$kind), [{
      auto [min, max] = getFullRange(kind);
      return $_get($_ctxt, kind, min, max);
    }]>
  ];
  let extraClassDeclaration = [{
    static std::pair<int32_t, int32_t> getFullRange(StorageKind kind);
    bool hasFullRange() const;
    bool isSigned() const { return getKind() != StorageKind::U8; }
    bool isFloat() const { return getKind() == StorageKind::F16; }
    bool fitsFourBits() const { return getMin() >= -8 && getMax() <= 7; }
    Type getElementType() const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNBASE_TD
