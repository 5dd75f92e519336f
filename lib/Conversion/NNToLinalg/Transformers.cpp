//===- Transformers.cpp - Norms and attention -----------------------------===//

#include "Lowerings.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::arith;

/// Squares do not cancel, so a sum of this many needs no 64 bits, which are
/// slow.
static constexpr int64_t maxSquaresInFloat = 4096;

/// The sizes that a group norm's only reader gives its result, in which each
/// row is a block of channels. Else those of the result itself.
static Sizes findReadSizes(Operation *norm) {
  Sizes own = getSizes(norm->getResult(0));
  if (!norm->hasOneUse() || !isa<ReshapeOp>(*norm->user_begin()) ||
      norm->getNumOperands() != 1 || own.size() != 3)
    return own;
  Sizes read = getSizes(norm->user_begin()->getResult(0));
  bool hasBlocks = read.size() >= 3 && read[0] == own[0] && own[1].isStatic() &&
                   read[1].isStatic() &&
                   read[1].getDim() % own[1].getDim() == 0;
  return hasBlocks ? read : own;
}

/// What is the same for a whole row is computed for each element, and LLVM
/// hoists it.
template <typename NormOp>
static Value lowerRowNorm(LinalgBuilder &b, NormOp op) {
  constexpr bool centres = std::is_same_v<NormOp, LayerNormOp>;
  int64_t axis = op.getType().getRank() - 1;
  Size width = getSizes(op.getType()).back();
  SmallVector<Value> inputs{op.getInput()};
  if (centres)
    inputs.push_back(
        b.createSum(op.getInput(), axis, [](ValueRange x) { return x[0]; }));
  auto getCentred = [&](ValueRange x) -> Value {
    return centres ? SubFOp::create(b, x[0], b.createQuotient(x[1], width))
                   : x[0];
  };
  auto getSquare = [&](ValueRange x) -> Value {
    Value centred = getCentred(x);
    return MulFOp::create(b, centred, centred);
  };
  bool isShort = width.isStatic() && width.getDim() <= maxSquaresInFloat;
  Value squares = isShort ? b.createReduction(inputs, axis, b.getF32Type(), 0,
                                              [&](ValueRange x) {
                                                return b.createAccumulate(
                                                    x.back(), getSquare(x));
                                              })
                          : b.createSum(inputs, axis, getSquare);

  inputs.push_back(squares);
  // In its reader's sizes, the last pass fuses with the ops that follow.
  Sizes own = getSizes(op.getType()), sizes = findReadSizes(op);
  if (sizes != own) {
    Sizes rows{own[0], own[1]};
    rows.resize(sizes.size(), 1);
    for (Value &input : inputs)
      input = b.createReshape(input, &input == inputs.begin() ? sizes : rows);
  }
  llvm::append_range(inputs, op.getParameters());
  Value normed = b.createElementwise(
      withSizes(op.getType(), sizes), inputs, [&](ValueRange x) {
        ValueRange rest = x.drop_back().drop_front(1 + centres);
        Value sum =
            isShort ? ExtFOp::create(b, b.getF64Type(), rest[0]) : rest[0];
        Value variance =
            AddFOp::create(b, b.createQuotient(sum, width),
                           ConstantOp::create(b, op.getEpsilonAttr()));
        Value result = MulFOp::create(b, getCentred(x),
                                      math::RsqrtOp::create(b, variance));
        if (rest.size() > 1)
          result = MulFOp::create(b, result, rest[1]);
        if (rest.size() > 2)
          result = AddFOp::create(b, result, rest[2]);
        return result;
      });
  return b.createReshape(normed, own);
}

/// With the halves as a dimension of their own, the inner loop is contiguous.
static Value lowerRotary(LinalgBuilder &b, RotaryOp op) {
  auto splitHalves = [&](Value value) {
    Sizes sizes = getSizes(value);
    sizes.append({2, sizes.pop_back_val().getDim() / 2});
    return b.createReshape(value, sizes);
  };
  Value input = splitHalves(op.getInput());
  Value cos = splitHalves(op.getCos()), sin = splitHalves(op.getSin());
  int64_t halves = op.getType().getRank() - 1;
  Indices own = b.getLoops(0, halves + 2), partner = own;
  partner[halves] = 1 - own[halves];
  Value result = b.createGeneric(
      {input, input, cos, sin},
      b.createEmpty(cast<RankedTensorType>(input.getType())),
      {own, partner, b.getBroadcastIndices(getShape(cos), getShape(input)),
       b.getBroadcastIndices(getShape(sin), getShape(input)), own},
      [&](ValueRange x) {
        Value isFirst = CmpIOp::create(b, CmpIPredicate::eq,
                                       linalg::IndexOp::create(b, halves),
                                       b.createIndex(0));
        Value other =
            SelectOp::create(b, isFirst, NegFOp::create(b, x[1]), x[1]);
        return AddFOp::create(b, MulFOp::create(b, x[0], x[2]),
                              MulFOp::create(b, other, x[3]));
      });
  return b.createReshape(result, getSizes(op.getType()));
}

static Value maskScores(LinalgBuilder &b, AttentionOp op, Value scores) {
  SmallVector<Value> inputs{scores};
  if (op.getMask())
    inputs.push_back(op.getMask());
  auto type = cast<RankedTensorType>(scores.getType());
  return b.createElementwise(type, inputs, [&](ValueRange x) {
    Value score =
        MulFOp::create(b, x[0], ConstantOp::create(b, op.getScaleAttr()));
    auto keepIf = [&](CmpIPredicate predicate, Value lhs, Value rhs) {
      score = SelectOp::create(b, CmpIOp::create(b, predicate, lhs, rhs), score,
                               b.createFloat(-INFINITY));
    };
    if (op.getMask() && x[1].getType().isF32())
      score = AddFOp::create(b, score, x[1]);
    else if (op.getMask())
      keepIf(CmpIPredicate::ne, x[1], ConstantIntOp::create(b, 0, 8));
    if (op.getCausal())
      keepIf(CmpIPredicate::sle, linalg::IndexOp::create(b, 3),
             linalg::IndexOp::create(b, 2));
    return score;
  });
}

static Value lowerAttention(LinalgBuilder &b, AttentionOp op) {
  Sizes sizes = op.getHeadsFirstSizes(0), keys = op.getHeadsFirstSizes(1);
  AffineExpr batch, head, query, key, depth;
  bindDims(b.getContext(), batch, head, query, key, depth);
  AffineExpr group = head.floorDiv(sizes[1].getDim() / keys[1].getDim());
  auto arrange = [&](int64_t tensor, const Indices &indices) {
    return applyPermutation(indices, op.getOrder(tensor));
  };

  sizes.back() = keys[2];
  Indices score{batch, head, query, key};
  Value scores =
      createContraction(b, op.getQuery(), op.getKey(),
                        b.createFilled(withSizes(op.getType(), sizes), 0),
                        {arrange(0, {batch, head, query, depth}),
                         arrange(1, {batch, group, key, depth}), score});
  Value weights = createSoftmax(b, maskScores(b, op, scores), 3,
                                /*allowsEmpty=*/!op.getNanIfBlind());
  return createContraction(b, weights, op.getValue(),
                           b.createFilled(op.getType(), 0),
                           {score, arrange(2, {batch, group, key, depth}),
                            arrange(3, {batch, head, query, depth})});
}

Value nn::lowerTransformerOp(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto op) { return lowerRowNorm(b, op); })
      .Case([&](RotaryOp op) { return lowerRotary(b, op); })
      .Case([&](AttentionOp op) { return lowerAttention(b, op); })
      .Default(Value());
}
