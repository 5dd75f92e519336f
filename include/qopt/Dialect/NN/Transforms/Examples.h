//===- Examples.h - Sizes that a model takes ------------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_EXAMPLES_H
#define QOPT_DIALECT_NN_TRANSFORMS_EXAMPLES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::nn {

/// Moves the examples of the module's symbols until they meet its conditions,
/// as far as a short search gets. A model is laid out for them when it loads,
/// and those of raised IR are only guesses.
void fitExamples(ModuleOp module);

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_EXAMPLES_H
