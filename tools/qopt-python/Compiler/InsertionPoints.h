//===- InsertionPoints.h - Where a model has q/dq pairs -------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_COMPILER_INSERTIONPOINTS_H
#define QOPT_TOOLS_QOPT_PYTHON_COMPILER_INSERTIONPOINTS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// Describes each `quantize`, in the order they run, so that training can round
/// in the same places.
llvm::json::Array describeInsertionPoints(ModuleOp module);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_COMPILER_INSERTIONPOINTS_H
