//===- Recompose.h - Find layers among primitives -------------------------===//

#ifndef QOPT_LIB_IMPORT_RECOMPOSE_RECOMPOSE_H
#define QOPT_LIB_IMPORT_RECOMPOSE_RECOMPOSE_H

#include "qopt/Import/NNBuilder.h"

namespace mlir::qopt {

/// Joins `ops`, which a front end of primitives has just made, into layers.
void recomposeLayers(ArrayRef<Operation *> ops);

/// The op that does the work among some that stand for one; null if there are
/// only constants.
Operation *findMainOp(ArrayRef<Operation *> ops);

/// Whether `value` is the mean square of a tensor's distance from its mean.
bool isVariance(Value value);

//===----------------------------------------------------------------------===//
// The patterns
//===----------------------------------------------------------------------===//

/// Gives what replaces `op`, the last op of a layer. Otherwise it gives null,
/// and has built nothing.
using Recomposer = Value (*)(NNBuilder &b, Operation *op);

Value recomposeNorm(NNBuilder &b, Operation *op);
Value recomposeScaledNorm(NNBuilder &b, Operation *op);
Value absorbNormParameter(NNBuilder &b, Operation *op);
Value recomposeSoftmax(NNBuilder &b, Operation *op);
Value recomposeAttention(NNBuilder &b, Operation *op);
Value recomposeRotary(NNBuilder &b, Operation *op);
Value recomposeGelu(NNBuilder &b, Operation *op);
Value recomposeSigmoids(NNBuilder &b, Operation *op);
Value recomposeResize(NNBuilder &b, Operation *op);
Value recomposeTransposedConv(NNBuilder &b, Operation *op);
Value recomposeDynamicQDQ(NNBuilder &b, Operation *op);
Value dropUnreadCrop(NNBuilder &b, Operation *op);

/// Makes attention read and write its tensors where they lie, without the
/// transposes of heads, and the repeats of keys, values and masks around it.
void absorbDataMovement(RewriterBase &rewriter, nn::AttentionOp op);

/// The origin of `part`, as if its module had called `kind`.
nn::OriginAttr deriveOrigin(Operation *part, StringRef kind);

/// Those that merge what a lowering has split off a layer, such as its bias.
ArrayRef<Recomposer> getLayerMergers();

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// The operands of a commutative `OpT` in both orders; none for another op.
template <typename OpT>
SmallVector<std::pair<Value, Value>, 2> eitherWay(Value value) {
  auto op = value.getDefiningOp<OpT>();
  if (!op)
    return {};
  return {{op.getLhs(), op.getRhs()}, {op.getRhs(), op.getLhs()}};
}

/// `value`, less a broadcast that any elementwise op would do itself.
Value skipExpand(Value value);

/// `base * factor + offset`.
struct Affine {
  /// Looks through arithmetic with numbers, but not through `stop`.
  static Affine match(Value value, Value stop = nullptr);

  Value base;
  double factor = 1, offset = 0;
};

/// Whether the two are equal but for rounding to f32.
bool isClose(double x, double y);

/// A sum or a mean along `axes`.
struct Reduction {
  static std::optional<Reduction> matchSum(Value value);
  static std::optional<Reduction> matchMean(Value value);

  /// Whether `statistic` broadcasts along the axes, and along no others.
  bool isAlignedWith(Value statistic) const;
  bool operator==(const Reduction &other) const {
    return input == other.input && axes == other.axes;
  }

  Value input;
  SmallVector<int64_t> axes;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RECOMPOSE_RECOMPOSE_H
