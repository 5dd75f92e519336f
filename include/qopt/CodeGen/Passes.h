//===- Passes.h - Passes that need the runtime ----------------------------===//

#ifndef QOPT_CODEGEN_PASSES_H
#define QOPT_CODEGEN_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::qopt {

#define GEN_PASS_DECL
#include "qopt/CodeGen/Passes.h.inc"

/// Also registers the pipeline `qopt-lower-to-runtime-calls`.
void registerCodeGenPasses();

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_PASSES_H
