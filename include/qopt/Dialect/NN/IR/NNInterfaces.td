//===- NNInterfaces.td - What passes ask of an op -------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNINTERFACES_TD
#define QOPT_DIALECT_NN_IR_NNINTERFACES_TD

include "qopt/Dialect/NN/IR/NNTraits.td"

def NN_LayerOpInterface : OpInterface<"LayerOpInterface"> {
  let cppNamespace = "::mlir::qopt::nn";
  let description = [{
    An op with one result that patterns can match and the report lists.
  }];
  let methods = [
    InterfaceMethod<"The name that patterns and the report know the op by.",
      "::llvm::StringRef", "getKind", (ins), "",
      "return $_op->getName().stripDialect();">,
    InterfaceMethod<"Where the op comes from; null if that is unknown.",
      "::mlir::qopt::nn::OriginAttr", "getOriginAttr">,
    InterfaceMethod<"", "void", "setOriginAttr",
      (ins "::mlir::qopt::nn::OriginAttr":$origin)>,
    InterfaceMethod<"The operands that are data and not parameters.",
      "::llvm::MutableArrayRef<::mlir::OpOperand>", "getDataUses", (ins), "",
      "return $_op->getOpOperands();">,
    InterfaceMethod<"The MACs of one run; 0 if they are few or unknown.",
      "int64_t", "countMACs", (ins), "",
      "return ::mlir::qopt::nn::detail::countMACs($_op);">,
  ];
  let verify = [{
    // A module's body is a graph region, where an op could use its own result.
    if (::llvm::isa_and_present<::mlir::ModuleOp>($_op->getParentOp()))
      return $_op->emitOpError("must be inside a function");
    return ::mlir::success();
  }];
}

def NN_WeightedOpInterface : OpInterface<"WeightedOpInterface"> {
  let cppNamespace = "::mlir::qopt::nn";
  let description = [{
    An op that sums products of its input and a weight, and may add a bias.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::OpOperand &", "getInputMutable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getWeightMutable">,
    InterfaceMethod<"The bias; null if there is none.", "::mlir::Value", "getBias">,
    InterfaceMethod<[{
        The shape of a scale that splits the weight into its output channels,
        which are then the blocks in row-major order.
      }], "::llvm::SmallVector<int64_t>", "getChannelBlocks">,
    InterfaceMethod<"What the products and the bias are multiplied by.",
      "std::pair<float, float>", "getFactors", (ins), "", "return {1, 1};">,
    InterfaceMethod<"The dimension of the result that counts the channels.",
      "int64_t", "getResultChannelAxis">,
    InterfaceMethod<"Whether the weight is a matrix with a column for each output.",
      "bool", "hasWeightByColumns", (ins), "", "return false;">,
  ];
  let extraClassDeclaration = [{
    ::mlir::Value getInput() { return getInputMutable().get(); }
    ::mlir::Value getWeight() { return getWeightMutable().get(); }

    /// How many products make one element of the result; 0 if that is dynamic.
    int64_t getReductionSize();
  }];
}

def NN_ClampOpInterface : OpInterface<"ClampOpInterface"> {
  let cppNamespace = "::mlir::qopt::nn";
  let description = [{
    An activation that only limits its input to a range, so that the op before
    it can apply it for free.
  }];
  let methods = [
    InterfaceMethod<"The least and the greatest result; each may be infinite.",
      "std::pair<float, float>", "getBounds">,
  ];
}

def NN_ChannelScaleOpInterface : OpInterface<"ChannelScaleOpInterface"> {
  let cppNamespace = "::mlir::qopt::nn";
  let description = [{
    An op that may pass on a positive factor of a channel: scaling that channel
    in all operands scales it in the result. Equalization reaches across it.
  }];
  let methods = [
    InterfaceMethod<"Whether it does for channels along `axis`, which stay there.",
      "bool", "passesChannelScale", (ins "int64_t":$axis), "", "return true;">,
  ];
}

#endif // QOPT_DIALECT_NN_IR_NNINTERFACES_TD
