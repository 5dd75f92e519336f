//===- Passes.h - Passes within the nn dialect ----------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_PASSES_H
#define QOPT_DIALECT_NN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt::nn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Dialect/NN/Transforms/Passes.h.inc"

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_PASSES_H
