//===- Acme.td - A dialect with two layers --------------------------------===//

#ifndef QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD
#define QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD

include "mlir/Dialect/Linalg/IR/LinalgInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/NN/IR/NNBase.td"
include "qopt/Dialect/NN/IR/NNInterfaces.td"

def Acme_Dialect : Dialect {
  let name = "acme";
}

// The first interface and an origin make an op a layer, which rules and remarks
// name. With the second, qopt can run it.
class Acme_Op<string mnemonic, list<Trait> traits = []>
    : Op<Acme_Dialect, mnemonic, traits # [Pure, NN_LayerOpInterface,
        DeclareOpInterfaceMethods<AggregatedOpInterface, ["decomposeOperation"]>]> {
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Acme_MixOp : Acme_Op<"mix"> {
  let summary = "Mixes the channels of its input by a weight, and may rectify";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$weight,
                       UnitAttr:$relu, OptionalAttr<NN_OriginAttr>:$origin);
}

// A positive factor of a channel passes through, so equalization reaches across.
def Acme_FoldOp : Acme_Op<"fold", [NN_ChannelScaleOpInterface]> {
  let summary = "The magnitude of each element";
  let arguments = (ins AnyRankedTensor:$input, OptionalAttr<NN_OriginAttr>:$origin);
}

#endif // QOPT_TEST_INSTALL_INPUTS_DOWNSTREAM_ACME_TD
