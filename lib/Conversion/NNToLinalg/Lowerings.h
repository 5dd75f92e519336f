//===- Lowerings.h - The linalg for each nn op ----------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H
#define QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H

#include "qopt/Conversion/LinalgBuilder.h"
#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::nn {

// Each lowers the ops of one family, and gives null for any other.
Value lowerElementwise(LinalgBuilder &b, Operation *op);
Value lowerImageOp(LinalgBuilder &b, Operation *op);
Value lowerIndexing(LinalgBuilder &b, Operation *op);
Value lowerMath(LinalgBuilder &b, Operation *op);
Value lowerMovement(LinalgBuilder &b, Operation *op);
Value lowerContraction(LinalgBuilder &b, Operation *op);
Value lowerReduction(LinalgBuilder &b, Operation *op);
Value lowerScan(LinalgBuilder &b, Operation *op);
Value lowerSearch(LinalgBuilder &b, Operation *op);
Value lowerTransformerOp(LinalgBuilder &b, Operation *op);
Value lowerWindowed(LinalgBuilder &b, Operation *op);

/// Writes a large linear as an `nn.conv` whose filters are the input's rows,
/// since the runtime's kernel is several times as fast as loops. Null for any
/// other op.
Value lowerToConv(LinalgBuilder &b, Operation *op);

using Indices = SmallVector<AffineExpr>;

inline Indices join(Indices head, const Indices &tail) {
  head.append(tail);
  return head;
}

Value createPermute(LinalgBuilder &b, Value input, ArrayRef<int64_t> order);

/// Adds `factor` times the products of `lhs` and `rhs` to `init`.
Value createContraction(LinalgBuilder &b, Value lhs, Value rhs, Value init,
                        ArrayRef<Indices> indices, float factor = 1);

/// With `allowsEmpty`, a row of negative infinity gives zeros and not NaN.
Value createSoftmax(LinalgBuilder &b, Value input, int64_t axis,
                    bool allowsEmpty);

/// Pads the spatial dimensions of `input` with `value`.
Value padForWindows(LinalgBuilder &b, Value input, ArrayRef<Window> windows,
                    float value);

/// The input positions that the kernel's loops read at the output's loops.
Indices slide(ArrayRef<Window> windows, const Indices &kernel,
              const Indices &output);

/// An element of the input of `op`, with its `nn.nan_as` in place of NaN.
Value replaceNaN(LinalgBuilder &b, Operation *op, Value element);

class ArgsortOp;
Value lowerArgsort(LinalgBuilder &b, ArgsortOp op);

class CellOp;
SmallVector<Value> lowerCell(LinalgBuilder &b, CellOp op);

} // namespace mlir::qopt::nn

#endif // QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H
