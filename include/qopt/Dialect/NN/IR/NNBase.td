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
    Weights are `arith.constant`s. Any other computation may stand beside these
    ops as `linalg`, `tensor`, `arith` or `math`.

    The importer makes these ops. `--convert-nn-to-xnn` removes them from
    delegates, and `--convert-nn-to-linalg` from everywhere else.
  }];
  let useDefaultAttributePrinterParser = 1;
  let discardableAttrs = (ins "::mlir::qopt::nn::OriginAttr":$origin);
  let hasOperationAttrVerify = 1;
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

#endif // QOPT_DIALECT_NN_IR_NNBASE_TD
