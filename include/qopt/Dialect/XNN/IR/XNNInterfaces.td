//===- XNNInterfaces.td - What passes ask of an xnn op --------------------===//

#ifndef QOPT_DIALECT_XNN_IR_XNNINTERFACES_TD
#define QOPT_DIALECT_XNN_IR_XNNINTERFACES_TD

include "mlir/IR/OpBase.td"

def XNN_NodeOpInterface : OpInterface<"NodeOpInterface"> {
  let cppNamespace = "::mlir::qopt::xnn";
  let description = [{
    A node of an XNNPACK subgraph. Its verifier and the partitioner both ask it
    whether XNNPACK can run it, so they cannot disagree.
  }];
  let methods = [
    InterfaceMethod<"Fails with a limit that only this kind of node has.",
      "::llvm::Error", "checkOwnLimits", (ins), "",
      "return ::llvm::Error::success();">,
  ];
  let extraClassDeclaration = [{
    /// Fails, in words for users, if XNNPACK would refuse this well-formed node
    /// or compute it wrongly.
    ::llvm::Error checkLimits();
  }];
  let verify = "return ::mlir::qopt::xnn::detail::verifyLimits($_op);";
  // This runs it after the op's own verifier, which checks the shapes.
  let verifyWithRegions = 1;
}

// Each element of the result depends only on the operands' at the same place,
// after broadcasting, so the op works in any layout.
def XNN_AnyLayout : NativeOpTrait<"AnyLayout"> {
  let cppNamespace = "::mlir::qopt::xnn";
}

#endif // QOPT_DIALECT_XNN_IR_XNNINTERFACES_TD
