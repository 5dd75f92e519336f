//===- Heads.cpp - What is done to heads around attention -----------------===//

#include "Recompose.h"

#include "qopt/Support/Permute.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

//===----------------------------------------------------------------------===//
// Rotary embedding
//===----------------------------------------------------------------------===//

static bool isHalfOf(Value part, Value x, int64_t which) {
  auto slice = part.getDefiningOp<SliceOp>();
  int64_t half = getShape(x).back() / 2;
  Sizes sizes = getSizes(x);
  sizes.back() = half;
  return slice && slice.getInput() == x && getShape(x).back() == 2 * half &&
         getSizes(part) == sizes && slice.getOffsets().back() == which * half &&
         slice.getStrides().back() == 1;
}

static bool isRotated(Value value, Value x) {
  auto cat = value.getDefiningOp<CatOp>();
  if (!cat || cat.getNumOperands() != 2 || cat.getType() != x.getType())
    return false;
  auto negated = cat.getOperand(0).getDefiningOp<NegOp>();
  return negated && isHalfOf(negated.getInput(), x, 1) &&
         isHalfOf(cat.getOperand(1), x, 0);
}

static Value createPermute(OpBuilder &builder, Operation *near, Value value,
                           ArrayRef<int64_t> order) {
  Sizes sizes = getSizes(value);
  Type type =
      withSizes(value.getType(), applyPermutation(ArrayRef(sizes), order));
  if (keepsElementOrder(getShape(value), order))
    return ReshapeOp::create(builder, near->getLoc(), type, value,
                             deriveOrigin(near, "reshape"));
  return PermuteOp::create(builder, near->getLoc(), type, value, order,
                           deriveOrigin(near, "permute"));
}

/// A transpose of the input moves after the op, where attention takes it in.
static Value createRotary(OpBuilder &builder, Operation *last, Value x,
                          Value cos, Value sin) {
  auto permute = x.getDefiningOp<PermuteOp>();
  if (!permute ||
      permute.getPermutation().back() != permute.getType().getRank() - 1)
    return RotaryOp::create(builder, last->getLoc(), x.getType(), x, cos, sin,
                            deriveOrigin(last, "rotary"));
  SmallVector<int64_t> back = invertPermutationVector(permute.getPermutation());
  cos = createPermute(builder, last, cos, back);
  sin = createPermute(builder, last, sin, back);
  Value rotated = createRotary(builder, last, permute.getInput(), cos, sin);
  return PermuteOp::create(builder, permute.getLoc(), x.getType(), rotated,
                           permute.getPermutation(), permute.getOriginAttr());
}

Value qopt::recomposeRotary(NNBuilder &b, Operation *last) {
  auto op = dyn_cast<AddOp>(last);
  if (!op || op.getType().getRank() == 0)
    return nullptr;
  auto isTable = [&](Value table) {
    return getShape(table).size() == op.getType().getShape().size() &&
           getShape(table).back() == op.getType().getShape().back();
  };
  for (auto [straight, crossed] : eitherWay<AddOp>(op))
    for (auto [x, cos] : eitherWay<MulOp>(straight))
      for (auto [rotated, sin] : eitherWay<MulOp>(crossed))
        if (x.getType() == op.getType() && isRotated(rotated, x) &&
            isTable(cos) && isTable(sin))
          return createRotary(b, op, x, cos, sin);
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// The tensor whose heads `value` repeats, each several times in a row.
static Value findUnrepeated(Value value) {
  auto merge = value.getDefiningOp<ReshapeOp>();
  auto repeat = merge ? merge.getInput().getDefiningOp<ExpandOp>() : nullptr;
  auto split = repeat ? repeat.getInput().getDefiningOp<ReshapeOp>() : nullptr;
  if (!split || split.getInput().getType().getRank() != 4 ||
      repeat.getType().getRank() != 5)
    return nullptr;
  Sizes in = getSizes(split.getInput());
  Size times = getSizes(repeat)[2];
  bool fits = getSizes(split) == Sizes{in[0], in[1], 1, in[2], in[3]} &&
              getSizes(repeat) == Sizes{in[0], in[1], times, in[2], in[3]} &&
              getSizes(merge) == Sizes{in[0], in[1] * times, in[2], in[3]};
  return fits ? split.getInput() : nullptr;
}

static bool swapsHeadsAndTokens(PermuteOp op) {
  return op && op.getPermutation() == ArrayRef<int64_t>{0, 2, 1, 3};
}

void qopt::absorbDataMovement(RewriterBase &rewriter, AttentionOp op) {
  if (!op.getTokensFirst().empty())
    return;
  SmallVector<Value> operands(op.getOperands());
  Value key = findUnrepeated(op.getKey()),
        value = findUnrepeated(op.getValue());
  if (key && value && getShape(key)[1] == getShape(value)[1])
    std::tie(operands[1], operands[2]) = std::pair(key, value);
  if (auto repeat =
          op.getMask() ? op.getMask().getDefiningOp<ExpandOp>() : nullptr;
      repeat && repeat.getInput().getType().getRank() == 4)
    operands[3] = repeat.getInput();

  SmallVector<int64_t> tokensFirst;
  for (int64_t i : {0, 1, 2})
    if (auto permute = operands[i].getDefiningOp<PermuteOp>();
        swapsHeadsAndTokens(permute)) {
      operands[i] = permute.getInput();
      tokensFirst.push_back(i);
    }
  auto after = getOnlyUser<PermuteOp>(op);
  if (swapsHeadsAndTokens(after))
    tokensFirst.push_back(3);
  rewriter.modifyOpInPlace(op, [&] {
    op->setOperands(operands);
    op.setTokensFirst(tokensFirst);
    if (swapsHeadsAndTokens(after))
      op.getResult().setType(after.getType());
  });
  if (swapsHeadsAndTokens(after))
    rewriter.replaceOp(after, op);
}
