//===- NNInterfaces.td - What passes ask of an op -------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNINTERFACES_TD
#define QOPT_DIALECT_NN_IR_NNINTERFACES_TD

include "mlir/IR/OpBase.td"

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
    InterfaceMethod<"How many leading operands are data and not parameters.",
      "unsigned", "getNumDataOperands", (ins), "",
      "return $_op->getNumOperands();">,
  ];
  let verify = [{
    // A module's body is a graph region, where an op could use its own result.
    if (::llvm::isa_and_present<::mlir::ModuleOp>($_op->getParentOp()))
      return $_op->emitOpError("must be inside a function");
    return ::mlir::success();
  }];
  let extraClassDeclaration = [{
    /// The origin's name, else the location's, else the op's kind.
    ::llvm::StringRef getLayerName();

    ::mlir::OperandRange getDataOperands() {
      return getOperation()->getOperands().take_front(getNumDataOperands());
    }
  }];
}

def NN_WeightedOpInterface : OpInterface<"WeightedOpInterface"> {
  let cppNamespace = "::mlir::qopt::nn";
  let description = [{
    An op that sums products of its input and a weight, and may add a bias.
    The weight's first dimension counts the output channels.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::OpOperand &", "getInputMutable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getWeightMutable">,
    InterfaceMethod<"The bias, if there is one.",
      "::mlir::MutableOperandRange", "getBiasMutable">,
    InterfaceMethod<"The dimension of the result that counts the channels.",
      "int64_t", "getResultChannelAxis">,
  ];
  let extraClassDeclaration = [{
    ::mlir::Value getInput() { return getInputMutable().get(); }
    ::mlir::Value getWeight() { return getWeightMutable().get(); }
    /// Null if there is none.
    ::mlir::Value getBias();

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

// The op computes nothing: each element of its result is one of its operand's.
def NN_DataMovement : NativeOpTrait<"DataMovement"> {
  let cppNamespace = "::mlir::qopt::nn";
}

#endif // QOPT_DIALECT_NN_IR_NNINTERFACES_TD
