//===- XNNToVector.h - Elementwise nodes as one kernel --------------------===//

#ifndef QOPT_CONVERSION_XNNTOVECTOR_H
#define QOPT_CONVERSION_XNNTOVECTOR_H

#include "qopt/Support/Sizes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {

/// The value whose bytes `value` has, looking through casts and reshapes.
Value getViewSource(Value value);

/// Whether `node` is elementwise, and a kernel can compute it.
bool canVectorize(Operation *node);

/// Whether two results have the same rows along their last dimension.
bool haveSameRows(Value lhs, Value rhs);

/// Whether `operand` is one row that all those of `result` share, as a number
/// for each channel is.
bool isSharedRow(Value operand, Value result);

/// Whether `node` moves a few channels from before the pixels to after them. It
/// can end a kernel whose nodes broadcast only single numbers.
bool isInterleaving(Operation *node);

/// A function for `plan.kernel`. Its buffers have rank 0, and its constants
/// come in one of them, so that layers of one shape can share it.
struct VectorKernel {
  /// `nodes` have the same rows, and `results` are some of theirs. With
  /// `first`, which they read, that is the first buffer, and each task is a row
  /// of it.
  VectorKernel(ArrayRef<Operation *> nodes, ArrayRef<Value> results,
               Value first);

  /// It takes `inputs`, `numbers` and the results, in this order.
  OwningOpRef<func::FuncOp> function;
  /// None is a view of another value.
  SetVector<Value> inputs;
  std::vector<float> numbers;
  Size tasks;
  int64_t elementsOfTask = 0;
};

} // namespace mlir::qopt::xnn

#endif // QOPT_CONVERSION_XNNTOVECTOR_H
