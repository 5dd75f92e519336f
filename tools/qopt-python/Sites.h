//===- Sites.h - The pairs of a prepared model ----------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_SITES_H
#define QOPT_TOOLS_QOPT_PYTHON_SITES_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// Describes each `quantize`, in the order they run, so that training can round
/// in the same places.
llvm::json::Array describeSites(ModuleOp module);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_SITES_H
