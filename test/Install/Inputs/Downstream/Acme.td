//===- Acme.td - A dialect with one layer ---------------------------------===//

#ifndef QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD
#define QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/NN/IR/NNBase.td"
include "qopt/Dialect/NN/IR/NNInterfaces.td"

def Acme_Dialect : Dialect {
  let name = "acme";
}

// The interface and the origin make it a layer, which rules and remarks name.
def Acme_MixOp : Op<Acme_Dialect, "mix", [Pure, NN_LayerOpInterface]> {
  let summary = "Mixes the channels of its input by a weight, and may rectify";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weight,
                       UnitAttr:$relu, OptionalAttr<NN_OriginAttr>:$origin);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

#endif // QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD
