//===- Verification.h - Checks that op verifiers share --------------------===//

#ifndef QOPT_SUPPORT_VERIFICATION_H
#define QOPT_SUPPORT_VERIFICATION_H

#include "qopt/Support/Sizes.h"
#include "qopt/Support/Windows.h"

#include "mlir/IR/Operation.h"

namespace mlir::qopt {

/// The shape of a value whose type is known to be shaped and ranked.
inline ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

/// `value`, which the message calls `what`, may have the shape `expected`.
LogicalResult verifyShape(Operation *op, StringRef what, Value value,
                          ArrayRef<int64_t> expected);

/// The op's first result may have the shape `expected`.
inline LogicalResult verifyResultShape(Operation *op,
                                       ArrayRef<int64_t> expected) {
  return verifyShape(op, "result", op->getResult(0), expected);
}

/// The attribute `name` has `count` values, each from `min` to 2^31 - 1.
LogicalResult verifyList(Operation *op, StringRef name,
                         ArrayRef<int64_t> values, size_t count, int64_t min);

/// Appends to `shape` the sizes that `windows` give on `inputSizes`; fails if
/// one does not fit.
LogicalResult appendWindowedSizes(Operation *op, ArrayRef<Window> windows,
                                  ArrayRef<int64_t> inputSizes,
                                  SmallVectorImpl<int64_t> &shape,
                                  bool transposed = false);

/// The result has the shape that the two operands broadcast to.
LogicalResult verifyBroadcast(Operation *op);

/// `value`, aligned at the end, can be repeated to `shape`.
LogicalResult verifyBroadcastsTo(Operation *op, StringRef what, Value value,
                                 ArrayRef<int64_t> shape);

/// The first operand has a batch, channels and 1 to 3 spatial dimensions.
LogicalResult verifySpatialInput(Operation *op);

/// The result has as many elements as the operand.
LogicalResult verifyReshape(Operation *op);

/// The result is the operand with its dimensions reordered by `permutation`.
LogicalResult verifyPermutation(Operation *op, ArrayRef<int64_t> permutation);

/// The result is the operand reduced along `axes`, which ascend.
LogicalResult verifyReduction(Operation *op, ArrayRef<int64_t> axes,
                              bool keepDims);

/// `axis` is a dimension of the result.
LogicalResult verifyAxis(Operation *op, int64_t axis);

/// The result is the batched matrix product of the two operands.
LogicalResult verifyMatmul(Operation *op, bool transposesRhs = false);

/// The result is the operands, joined along `axis`.
LogicalResult verifyConcatenation(Operation *op, int64_t axis);

/// The result is the operand, grown by `before` and `after`.
LogicalResult verifyPadding(Operation *op, ArrayRef<int64_t> before,
                            ArrayRef<int64_t> after);

/// The result is a part of the operand.
LogicalResult verifySlice(Operation *op, ArrayRef<int64_t> offsets,
                          ArrayRef<int64_t> strides);

/// If there is an `axis`, it must be a static dimension of `type`.
LogicalResult verifyChannelAxis(Operation *op, ShapedType type,
                                std::optional<uint64_t> axis);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_VERIFICATION_H
