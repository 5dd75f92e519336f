//===- Passes.h - Passes that need the runtime ----------------------------===//

#ifndef QOPT_DRIVER_PASSES_H
#define QOPT_DRIVER_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::qopt {

#define GEN_PASS_DECL
#include "qopt/Driver/Passes.h.inc"

/// Also registers the pipelines that end in them.
void registerDriverPasses();

} // namespace mlir::qopt

#endif // QOPT_DRIVER_PASSES_H
