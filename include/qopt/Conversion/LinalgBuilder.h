//===- LinalgBuilder.h - Helpers for lowering to linalg -------------------===//

#ifndef QOPT_CONVERSION_LINALGBUILDER_H
#define QOPT_CONVERSION_LINALGBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt {

/// Builds linalg ops on tensors of static shape.
class LinalgBuilder : public ImplicitLocOpBuilder {
public:
  /// Computes an element of the result from those of the inputs and, last, the
  /// result's own so far. It builds with this same builder.
  using Body = function_ref<Value(ValueRange)>;

  /// Builds before `op`.
  explicit LinalgBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value createFloat(float value);
  Value createEmpty(RankedTensorType type);
  Value createFilled(RankedTensorType type, float value);
  Value createReshape(Value value, ArrayRef<int64_t> shape);
  Value createPad(Value value, ArrayRef<int64_t> before,
                  ArrayRef<int64_t> after, float padding);

  /// Without `strides`, the elements of the part are adjacent.
  Value createSlice(Value whole, ArrayRef<int64_t> offsets,
                    ArrayRef<int64_t> shape, ArrayRef<int64_t> strides = {});
  Value createInsert(Value part, Value whole, ArrayRef<int64_t> offsets,
                     ArrayRef<int64_t> strides = {});

  /// `indices` has, for each input and then for `init`, the expressions that
  /// index it. The loops that do not index `init` are reductions.
  Value createGeneric(ValueRange inputs, Value init,
                      ArrayRef<SmallVector<AffineExpr>> indices, Body body);

  /// An input has a lower rank and is aligned at the end, or splits the result
  /// into equal blocks; a dimension of size 1 is the case of one block.
  Value createElementwise(RankedTensorType type, ValueRange inputs, Body body);

  /// How `createElementwise` indexes an input of shape `from`.
  SmallVector<AffineExpr> getBroadcastIndices(ArrayRef<int64_t> from,
                                              ArrayRef<int64_t> to);

  /// Adds to a sum whose terms LLVM may reorder, which lets it vectorize.
  Value createAccumulate(Value sum, Value term);

  /// The loop indices from `begin` up to, and without, `end`.
  SmallVector<AffineExpr> getLoops(int64_t begin, int64_t end);
};

/// Replaces each op outside the delegates that `isSource` accepts by the values
/// that `lower` builds for it, after checking that its shapes are static.
LogicalResult lowerHostOps(
    ModuleOp module, function_ref<bool(Operation *)> isSource,
    function_ref<SmallVector<Value>(LinalgBuilder &, Operation *)> lower);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_LINALGBUILDER_H
