//===- Probes.h - Look inside a model -------------------------------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_COMPILER_PROBES_H
#define QOPT_TOOLS_QOPT_PYTHON_COMPILER_PROBES_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// For each reported op of a model that is not partitioned: where it comes
/// from, what it reads, and how its weight and its result are rounded.
llvm::json::Array describeLayers(ModuleOp module);

/// The reported ops by their names.
llvm::StringMap<Operation *> indexLayers(ModuleOp module);

/// Makes the model also return the unrounded input of each of these weighted
/// layers.
void returnInputs(ModuleOp module, ArrayRef<std::string> layers);

/// Makes it also return the result of each of these layers, after its clamp and
/// its rounding. With `isolate`, later ops read a new argument in place of
/// each, so that no error passes on.
void returnResults(ModuleOp module, ArrayRef<std::string> layers, bool isolate);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_COMPILER_PROBES_H
