//===- CallBuilder.h - Calls of C functions from lowered IR ---------------===//

#ifndef QOPT_LIB_DRIVER_CALLBUILDER_H
#define QOPT_LIB_DRIVER_CALLBUILDER_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::qopt {

/// Declares in a module what the calls need.
class CallBuilder {
public:
  explicit CallBuilder(ModuleOp module) : module(module), symbols(module) {}

  static MemRefType getBufferType(Type tensor);
  /// A contiguous buffer with the elements of `tensor`, to be read only.
  static Value toBuffer(ImplicitLocOpBuilder &b, Value tensor);

  memref::GlobalOp createBytes(const Twine &name, StringRef bytes);
  /// Declares the function at its first call. Buffers are passed unranked.
  ValueRange call(ImplicitLocOpBuilder &b, StringRef name, ValueRange operands,
                  TypeRange results = {});
  /// The same for a function that returns whether it has succeeded.
  void callOrAbort(ImplicitLocOpBuilder &b, StringRef name, ValueRange operands,
                   StringRef message);

protected:
  ModuleOp module;
  SymbolTable symbols;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_CALLBUILDER_H
