//===- Error.cpp - Errors that are shown to users -------------------------===//

#include "qopt/Support/Error.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

llvm::Error qopt::captureDiagnostics(MLIRContext *context,
                                     function_ref<LogicalResult()> action) {
  SmallVector<std::string> messages;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
    messages.push_back(place ? llvm::formatv("{0}:{1}:{2}: {3}",
                                             place.getFilename().getValue(),
                                             place.getLine(), place.getColumn(),
                                             diagnostic.str())
                                   .str()
                             : diagnostic.str());
    return success();
  });
  if (succeeded(action()))
    return llvm::Error::success();
  return llvm::createStringError(llvm::join(messages, "\n"));
}

std::string qopt::formatShape(ArrayRef<int64_t> shape) {
  auto format = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return "[" + llvm::join(llvm::map_range(shape, format), ", ") + "]";
}
