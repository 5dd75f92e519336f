//===- Stages.h - The stages of --convert-linalg-to-plan ------------------===//

#ifndef QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
#define QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

#include "qopt/Support/Sizes.h"

namespace mlir::qopt::plan {

/// Upstream's patterns do not keep encodings up to date. By now `nn.size` ops
/// give all sizes but the signature's, which is recorded.
void dropSizesFromTypes(func::FuncOp host);

LogicalResult fuseElementwiseOps(func::FuncOp host);

/// Calls, attention, checks and observations become steps.
LogicalResult bufferize(func::FuncOp host);

/// Turns arithmetic on sizes into `nn.size` ops, and adds what the ops on
/// buffers assume of the sizes to the module's conditions.
void resolveSizes(func::FuncOp host);

/// The trip count of each loop of an op on buffers.
Sizes getLoopSizes(linalg::LinalgOp op);

/// Ops that become one kernel. Each task is an iteration of the first `depth`
/// loops, which all the ops have in common, and runs one op after the other.
struct KernelGroup {
  SmallVector<Operation *> ops;
  size_t depth = 0;
  /// Roughly how many iterations a task has.
  int64_t work = 1;
};

/// Covers the ops of `host` that compute and are no steps yet.
std::vector<KernelGroup> groupIntoKernels(func::FuncOp host);

LogicalResult outlineKernels(func::FuncOp host);

} // namespace mlir::qopt::plan

#endif // QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
