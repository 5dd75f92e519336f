//===- NNOpBase.td - What all nn ops have in common -----------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNOPBASE_TD
#define QOPT_DIALECT_NN_IR_NNOPBASE_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Dialect/NN/IR/NNBase.td"
include "qopt/Dialect/NN/IR/NNInterfaces.td"
include "qopt/Support/NamedProperties.td"

def NN_FloatTensor : RankedTensorOf<[F32]>;
def NN_Tensor : RankedTensorOf<[F32, I8, I16, I32, I64]>;

defvar NN_OriginAndTypes = [{
  (`origin` `` $origin^)? attr-dict `:` functional-type(operands, results)
}];

class NN_BaseOp<string mnemonic, list<Trait> traits>
    : Op<NN_Dialect, mnemonic, traits # [Qopt_NamedProperties]> {
  let useCustomPropertiesEncoding = 1;
}

// The op infers its result's type. It defines `inferSizes`, which may assume
// that the operands verify. The elements are those of the first operand.
def NN_InfersSizes : NativeOpTrait<"InfersSizes", [], [{
  static Sizes inferSizes(Adaptor adaptor);
  static bool isCompatibleReturnTypes(TypeRange inferred, TypeRange actual);
}], [{
  LogicalResult $cppClass::inferReturnTypes(
      MLIRContext *, std::optional<Location>, ValueRange operands,
      DictionaryAttr attributes, OpaqueProperties properties,
      RegionRange regions, SmallVectorImpl<Type> &types) {
    Adaptor adaptor(operands, attributes, properties, regions);
    types.push_back(withSizes(operands[0].getType(), inferSizes(adaptor)));
    return success();
  }
  // Equal sizes may be written in different ways.
  bool $cppClass::isCompatibleReturnTypes(TypeRange inferred, TypeRange actual) {
    return succeeded(verifyCompatibleShapes(inferred, actual));
  }
}]> {
  let cppNamespace = "::mlir::qopt::nn";
}
def NN_InfersType : TraitList<[DeclareOpInterfaceMethods<InferTypeOpInterface>,
                               NN_InfersSizes]>;

// Definitions of `inferSizes`, for `extraClassDefinition`.
defvar NN_LikeFirstOperand = [{
  Sizes $cppClass::inferSizes(Adaptor adaptor) {
    return getSizes(adaptor.getOperands()[0]);
  }
}];
defvar NN_Broadcasts = [{
  Sizes $cppClass::inferSizes(Adaptor adaptor) {
    return broadcastSizes(adaptor.getOperands());
  }
}];

// The op passes on a channel's factor along some axes only.
def NN_PassesSomeChannelScales : TraitList<[
    DeclareOpInterfaceMethods<NN_ChannelScaleOpInterface, ["passesChannelScale"]>]>;

// `operands` are the op's arguments, and `format` how they are written. The
// origin and the types follow them.
class NN_Op<string mnemonic, dag operands, string format,
            list<Trait> traits = [], Type resultType = NN_FloatTensor,
            bit sameElementType = 1>
    : NN_BaseOp<mnemonic, traits # [Pure, NN_LayerOpInterface] #
        !if(sameElementType, [SameOperandsAndResultElementType], []<Trait>)> {
  let arguments = !con(operands, (ins OptionalAttr<NN_OriginAttr>:$origin));
  let results = (outs resultType:$result);
  let assemblyFormat = !strconcat(format, NN_OriginAndTypes);
  let hasVerifier = 1;
}

#endif // QOPT_DIALECT_NN_IR_NNOPBASE_TD
