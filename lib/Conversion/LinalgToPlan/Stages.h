//===- Stages.h - The stages of --convert-linalg-to-plan ------------------===//

#ifndef QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
#define QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::plan {

/// Fuses elementwise ops into their users wherever that repeats no work.
LogicalResult fuseElementwiseOps(func::FuncOp host);

/// Puts `host` on buffers, with a step for each delegate call and observation.
LogicalResult bufferize(func::FuncOp host);

/// Turns each other op with side effects into a step that runs a kernel.
LogicalResult outlineKernels(func::FuncOp host);

} // namespace mlir::qopt::plan

#endif // QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
