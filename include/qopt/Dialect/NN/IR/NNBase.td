//===- NNBase.td - The nn dialect and its attributes ----------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNBASE_TD
#define QOPT_DIALECT_NN_IR_NNBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::mlir::qopt::nn";
  let summary = "The layers of a float model";
  let description = [{
    The ops that quantization and partitioning rules speak of, with PyTorch's
    meaning and layout: the batch first, then channels, then spatial dimensions.
    Weights are `arith.constant`s. What a model does around its layers is in the
    [primitives](nn-primitives.md). Ops of any other dialect may stand beside both.

    A type with dynamic dimensions gives its whole shape in its encoding, as an
    affine map of symbols. The module lists those in `nn.symbols`, and each must
    follow from a dimension of an argument, or be set by `nn.set_size`. `nn.conditions`, an affine set, holds
    what else they must meet, and `nn.condition_texts` may say each constraint in
    the words that errors use. Only a static 1 broadcasts.

    ```mlir
    module attributes {nn.symbols = [#nn.symbol<"batch", 1, 8, example 2>]} {
      func.func private @f(tensor<?x4xf32, affine_map<()[s0] -> (s0 * 2, 4)>>)
    }
    ```

    State is an `ml_program.global`. An argument may have an `nn.name`, and an
    argument or a result of `i8` that holds 0 or 1 is marked `nn.boolean`, and one
    that holds 0 to 255 `nn.is_unsigned`. The functions marked `nn.entry` are the ways
    to call a model that has several. A result
    with `nn.written_input = i` is no output, but what the model leaves in
    argument `i`. The module's `nn.source` is its front end's fingerprint of the
    source model, which ties statistics to that model.

    NaN passes through every op. linalg and TOSA can say otherwise, which
    raising keeps in these attributes:

    | Attribute | On | Meaning |
    |---|---|---|
    | `nn.nan_as` | `relu`, `hardtanh`, `max_pool` | NaN in the input counts as this number. |
    | `nn.skips_nan` | `maximum`, `minimum` | Where an operand in this list is NaN, the result is the other one. |
    | `nn.finite` | `relu` | Infinity gives the greatest float. |

    The importer makes these ops. `--convert-nn-to-xnn` removes them from
    delegates, and `--convert-nn-to-linalg` from everywhere else.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::qopt::nn::OriginAttr":$origin,
                              "::mlir::ArrayAttr":$symbols,
                              "::mlir::IntegerSetAttr":$conditions,
                              "::mlir::ArrayAttr":$condition_texts,
                              "::mlir::StringAttr":$source,
                              "::mlir::StringAttr":$name,
                              "::mlir::UnitAttr":$boolean,
                              "::mlir::UnitAttr":$is_unsigned,
                              "::mlir::UnitAttr":$entry,
                              "::mlir::IntegerAttr":$written_input,
                              "::mlir::FloatAttr":$nan_as,
                              "::mlir::DenseI64ArrayAttr":$skips_nan,
                              "::mlir::UnitAttr":$finite);
  let extraClassDeclaration = "void addPrimitives();";
  let hasOperationAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def NN_OriginAttr : AttrDef<NN_Dialect, "Origin"> {
  let mnemonic = "origin";
  let summary = "Where in the source model an op comes from";
  let description = [{
    `name` identifies the op in reports, remarks and statistics. The rest is
    optional: the path of the innermost `module`, that module's `type`, the
    function that it called (`call`), and how many calls of the same kind came
    before this one (`index`). A layer such as `Conv2d` is counted by its type
    within its parent; a function by its name within its caller.

    An op of another dialect may have one as `nn.origin`, which gives it a row
    in the report. On a constant, it names the module that owns the parameter,
    where that is not the module that reads it; or, with a `call`, an op that was
    folded into it.

    ```mlir
    #nn.origin<"layer1.0.add", module = "layer1.0", type = "models.Block", call = "add">
    ```
  }];
  let parameters = (ins
    "::mlir::StringAttr":$name,
    OptionalParameter<"::mlir::StringAttr">:$module,
    OptionalParameter<"::mlir::StringAttr">:$type,
    OptionalParameter<"::mlir::StringAttr">:$call,
    DefaultValuedParameter<"unsigned", "0">:$index);
  let assemblyFormat = "`<` $name (`,` struct($module, $type, $call, $index)^)? `>`";
}

def NN_SymbolAttr : AttrDef<NN_Dialect, "Symbol"> {
  let mnemonic = "symbol";
  let summary = "A size that may differ from run to run";
  let description = [{
    It lies from `min` to `max`. Errors use its `name`, and the report counts
    MACs at its `example`. One that is `from_data` gets its value from `nn.set_size`,
    and may be negative where it is no tensor's size.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$min,
                        "int64_t":$max, "int64_t":$example,
                        DefaultValuedParameter<"bool", "false">:$from_data);
  let assemblyFormat = [{
    `<` $name `,` $min `,` $max `,` `example` $example (`,` `from_data` $from_data^)? `>`
  }];
  let genVerifyDecl = 1;
}

#endif // QOPT_DIALECT_NN_IR_NNBASE_TD
