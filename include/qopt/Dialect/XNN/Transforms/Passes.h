//===- Passes.h - Passes within delegates ---------------------------------===//

#ifndef QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H
#define QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt::xnn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"

} // namespace mlir::qopt::xnn

#endif // QOPT_DIALECT_XNN_TRANSFORMS_PASSES_H
