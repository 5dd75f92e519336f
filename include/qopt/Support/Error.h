//===- Error.h - Errors that are shown to users ---------------------------===//

#ifndef QOPT_SUPPORT_ERROR_H
#define QOPT_SUPPORT_ERROR_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt {

/// An error with a message in the format of `llvm::formatv`.
template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}

/// Turns `error`, unless it is a success, into a diagnostic at `loc`.
inline LogicalResult diagnose(Location loc, llvm::Error error) {
  if (!error)
    return success();
  return emitError(loc) << llvm::toString(std::move(error));
}

/// Runs `action`, and returns the diagnostics of a failure as an error.
llvm::Error captureDiagnostics(MLIRContext *context,
                               function_ref<LogicalResult()> action);

/// Prints a shape the way Python users see it: `[1, 3, 224, 224]`.
std::string formatShape(ArrayRef<int64_t> shape);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_ERROR_H
