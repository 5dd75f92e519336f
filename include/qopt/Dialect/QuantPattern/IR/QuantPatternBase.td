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
    A `quantize` and `dequantize` pair never folds away.

    The scale (`f32`) and the zero point (`i32`) are operands of one shape, and
    that shape is the granularity. It has rank 0, or the rank of the data and
    splits each dimension into equal blocks:

    | Data | Parameters | Granularity |
    |---|---|---|
    | `64x128` | rank 0 | per tensor |
    | `64x128` | `64x1` | per channel of a weight, or per token |
    | `64x128` | `64x4` | per group of 32 |

    `--quant-prepare` makes these ops, and records a digest of the float model
    in the module's `quant_pattern.model` attribute, which ties statistics to
    it. `--convert-nn-to-xnn` and `--convert-quant-pattern-to-linalg` remove them.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::StringAttr":$model);
  let hasOperationAttrVerify = 1;
}

class QuantPattern_Enum<string name, string summary, list<EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = QuantPattern_Dialect.cppNamespace;
}

def QuantPattern_StorageKind : QuantPattern_Enum<"StorageKind", "storage type", [
  I32EnumCase<"I8", 0, "i8">,
  I32EnumCase<"U8", 1, "u8">,
]>;

def QuantPattern_ObserverMethod : QuantPattern_Enum<"ObserverMethod",
    "way to choose a range", [
  I32EnumCase<"MinMax", 0, "min_max">,
  I32EnumCase<"Histogram", 1, "histogram">,
]>;

def QuantPattern_ObserverMethodAttr
    : EnumAttr<QuantPattern_Dialect, QuantPattern_ObserverMethod, "method">;

def QuantPattern_StorageAttr : AttrDef<QuantPattern_Dialect, "Storage"> {
  let mnemonic = "storage";
  let summary = "The integers that a quantized value may take";
  let description = [{
    A type, `i8` or `u8`, and optionally a narrower range within it. Tensors of
    either have the signless element type `i8`.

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
    bool isSigned() const { return getKind() == StorageKind::I8; }
    IntegerType getElementType() const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNBASE_TD
