//===- Stages.h - The stages of --convert-linalg-to-plan ------------------===//

#ifndef QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
#define QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

#include "qopt/Support/Sizes.h"

namespace mlir::qopt::plan {

/// Whether `op` becomes a step that no kernel can hold.
bool isStep(Operation *op);

/// Rewrites each `scf` op that holds steps to an `scf.if` or an `scf.while`
/// that carries nothing. Its values then pass through buffers.
LogicalResult carryInBuffers(func::FuncOp host);

/// After bufferization, turns those ops into `plan.if` and `plan.while`.
void convertControlFlow(func::FuncOp host);

/// Only buffers pass between kernels, and the one that a number is loaded from
/// may be overwritten. So this gives each such number a buffer of its own.
void carryLoadedNumbers(Block &block);

/// Whether `op` loads a number from a buffer that only carries it. No step
/// changes that while it is in use, so each kernel may load it again.
bool loadsCarriedNumber(Operation *op);

/// Upstream's patterns do not keep encodings up to date. By now `nn.size` ops
/// give all sizes but the signature's, which is recorded.
void dropSizesFromTypes(func::FuncOp host);

LogicalResult fuseElementwiseOps(func::FuncOp host);

/// Calls, attention, convs, checks and observations become steps.
LogicalResult bufferize(ArrayRef<func::FuncOp> hosts);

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

/// Covers the ops of `block` that compute and are no steps yet.
std::vector<KernelGroup> groupIntoKernels(Block &block);

LogicalResult outlineKernels(ArrayRef<func::FuncOp> hosts);

} // namespace mlir::qopt::plan

#endif // QOPT_LIB_CONVERSION_LINALGTOPLAN_STAGES_H
