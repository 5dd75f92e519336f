//===- Passes.h - Ways into the nn dialect --------------------------------===//

#ifndef QOPT_IMPORT_PASSES_H
#define QOPT_IMPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Import/Passes.h.inc"

} // namespace mlir::qopt

#endif // QOPT_IMPORT_PASSES_H
