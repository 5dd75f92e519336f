//===- LinalgBuilder.h - Helpers for lowering to linalg -------------------===//

#ifndef QOPT_CONVERSION_LINALGBUILDER_H
#define QOPT_CONVERSION_LINALGBUILDER_H

#include "qopt/Support/Sizes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt {

/// Builds linalg ops on tensors of known sizes.
class LinalgBuilder : public ImplicitLocOpBuilder {
public:
  /// Computes an element of the result from those of the inputs and, last, the
  /// result's own so far. It builds with this same builder.
  using Body = function_ref<Value(ValueRange)>;

  /// Builds before `op`.
  explicit LinalgBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Value createFloat(float value);
  Value createIndex(Size size);
  /// An index, as a float of `type`.
  Value convertIndex(Value index, Type type);
  Value createEmpty(RankedTensorType type);
  Value createFilled(RankedTensorType type, float value);
  Value createFilled(const Sizes &sizes, TypedAttr value);
  Value createReshape(Value value, const Sizes &sizes);
  Value createPad(Value value, ArrayRef<int64_t> before,
                  ArrayRef<int64_t> after, float padding);

  /// Without `strides`, the elements of the slice are adjacent.
  Value createSlice(Value whole, ArrayRef<int64_t> offsets, const Sizes &sizes,
                    ArrayRef<int64_t> strides = {});
  Value createInsert(Value slice, Value whole, ArrayRef<Size> offsets,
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

  /// Reduces what `body` makes of the inputs' elements along `axes`, which stay
  /// with size 1. The other inputs broadcast to the first.
  Value createReduction(ValueRange inputs, ArrayRef<int64_t> axes, Type element,
                        float identity, Body body);
  Value createReduction(ValueRange inputs, ArrayRef<int64_t> axes,
                        TypedAttr identity, Body body);

  /// The same for a sum of `term`, in f64: in f32, a long sum grows until it
  /// drops its terms' low bits.
  Value createSum(ValueRange inputs, ArrayRef<int64_t> axes, Body term);

  /// An element of such a sum over `count`, in f32.
  Value createQuotient(Value sum, Size count);

  /// Adds to a sum whose terms LLVM may reorder, which lets it vectorize.
  Value createAccumulate(Value sum, Value term);

  /// The loop indices from `begin` up to, and without, `end`.
  SmallVector<AffineExpr> getLoops(int64_t begin, int64_t end);
};

/// Replaces each op outside the delegates that `isSource` accepts by the values
/// that `lower` builds for it, after checking that its sizes are known.
LogicalResult lowerHostOps(
    ModuleOp module, function_ref<bool(Operation *)> isSource,
    function_ref<SmallVector<Value>(LinalgBuilder &, Operation *)> lower);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_LINALGBUILDER_H
