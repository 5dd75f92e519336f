//===- Passes.h - Passes that only pipelines need -------------------------===//

#ifndef QOPT_PIPELINE_PASSES_H
#define QOPT_PIPELINE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Pipeline/Passes.h.inc"

} // namespace mlir::qopt

#endif // QOPT_PIPELINE_PASSES_H
