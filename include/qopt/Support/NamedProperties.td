//===- NamedProperties.td - Bytecode that outlives changes to ops ---------===//

#ifndef QOPT_SUPPORT_NAMEDPROPERTIES_TD
#define QOPT_SUPPORT_NAMEDPROPERTIES_TD

include "mlir/IR/OpBase.td"

// For an op with attributes, and with `useCustomPropertiesEncoding`.
def Qopt_NamedProperties : NativeOpTrait<"NamedProperties", [], "", [{
  ::llvm::LogicalResult $cppClass::readProperties(
      ::mlir::DialectBytecodeReader &reader, ::mlir::OperationState &state) {
    return readNamedProperties(reader, state);
  }
  void $cppClass::writeProperties(::mlir::DialectBytecodeWriter &writer) {
    writer.writeOptionalAttribute(getOperation()->getPropertiesAsAttribute());
  }
}]> {
  let cppNamespace = "::mlir::qopt";
}

#endif // QOPT_SUPPORT_NAMEDPROPERTIES_TD
