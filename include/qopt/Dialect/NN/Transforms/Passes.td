//===- Passes.td - Passes within the nn dialect ---------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_PASSES_TD
#define QOPT_DIALECT_NN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def NNNameLayers : Pass<"nn-name-layers", "::mlir::ModuleOp"> {
  let summary = "Give each layer an origin with a name of its own";
  let description = "A name that repeats gets `@1`, `@2` and so on.";
}

def NNSimplify : Pass<"nn-simplify", "::mlir::ModuleOp"> {
  let summary = "Fold constants, and find linear layers";
  let description = [{
    Computes data movement and elementwise ops on constants, and removes ops that
    change nothing. A product with constant matrices, on either side or in a stack,
    becomes an `nn.mm` for each. Widens pixels before it moves them, so that their
    layout change can cancel a conv's. A constant whose data is missing stays as it is.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def NNExpandRecurrent : Pass<"nn-expand-recurrent", "::mlir::ModuleOp"> {
  let summary = "Turn each recurrent layer into linear layers and a loop";
  let description = [{
    One `nn.linear` takes the inputs of all steps. An `scf.for` then has another for
    the hidden state, and an `nn.cell`. They are quantized and run as any others are.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
}

def NNFlattenLinears : Pass<"nn-flatten-linears", "::mlir::ModuleOp"> {
  let summary = "Reshape a linear layer's input of rank above 6 to a matrix";
}

def NNNameLocations : Pass<"nn-name-locations", "::mlir::ModuleOp"> {
  let summary = "Put each layer's name into its location";
  let description = "Lowerings keep locations, so the steps of a plan get those names.";
}

#endif // QOPT_DIALECT_NN_TRANSFORMS_PASSES_TD
