//===- Attention.cpp - Attention in primitives ----------------------------===//

#include "Recompose.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// A score this low leaves its key out, whatever the other scores are.
static constexpr float hidingScore = -1e4f;
static constexpr int maxSteps = 8;

namespace {
/// Adds `tensor` to the scores, or else keeps them where its booleans say.
struct Mask {
  Value tensor;
  /// The sizes of the scores at that point.
  Sizes frame;
  std::optional<float> fill = std::nullopt;
  bool keepsWhereSet = true;
};

struct Scores {
  /// Follows `value` back to the product of the queries and the keys.
  bool match(Value value, int steps = maxSteps);

  Operation *product = nullptr;
  double scale = 1;
  /// The last one first.
  SmallVector<Mask> masks;
  /// The first sizes of rank 4 that the scores have, if any.
  Sizes frame;
};
} // namespace

static Sizes getBatch(Value value) {
  return Sizes(ArrayRef<Size>(getSizes(value)).drop_back(2));
}

static Sizes withBatch(Sizes batch, Value value) {
  llvm::append_range(batch, ArrayRef<Size>(getSizes(value)).take_back(2));
  return batch;
}

/// Looks through reshapes of the batch.
static Value skipBatchReshapes(Value value) {
  for (auto reshape = value.getDefiningOp<ReshapeOp>();
       reshape && getShape(reshape.getInput()).size() >= 2 &&
       withBatch({}, reshape.getInput()) == withBatch({}, value);
       reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

static bool multipliesData(Operation *op) {
  return isa_and_present<LinearOp, MatmulOp, MmOp>(op) &&
         op->getNumOperands() == 2 && getShape(op->getResult(0)).size() >= 2 &&
         llvm::none_of(op->getOperands(), quant_pattern::isConstantData);
}

bool Scores::match(Value value, int steps) {
  if (frame.empty() && getShape(value).size() == 4)
    frame = getSizes(value);
  if (Value before = skipBatchReshapes(value); before != value)
    return match(before, steps);
  Operation *op = value.getDefiningOp();
  if (multipliesData(op)) {
    product = op;
    return true;
  }
  Sizes sizes = getSizes(value);
  auto follow = [&](Value rest, std::optional<Mask> mask, double factor = 1) {
    Scores further = *this;
    further.scale *= factor;
    if (mask)
      further.masks.push_back(*mask);
    // A factor after a mask would scale that too.
    if ((mask && scale != 1) || getSizes(rest) != sizes || !rest.hasOneUse() ||
        !further.match(rest, steps - 1))
      return false;
    *this = further;
    return true;
  };
  if (!op || steps == 0)
    return false;
  if (auto choice = dyn_cast<WhereOp>(op)) {
    std::optional<float> otherwise = matchNumber(choice.getNo());
    std::optional<float> fill =
        otherwise ? otherwise : matchNumber(choice.getYes());
    return fill && *fill <= (masks.empty() ? hidingScore : -FLT_MAX / 2) &&
           follow(
               otherwise ? choice.getYes() : choice.getNo(),
               Mask{choice.getCondition(), sizes, fill, otherwise.has_value()});
  }
  if (isa<AddOp>(op))
    return follow(op->getOperand(0), Mask{op->getOperand(1), sizes}) ||
           follow(op->getOperand(1), Mask{op->getOperand(0), sizes});
  for (Value operand : op->getOperands())
    if (Affine scaled = Affine::match(value, operand);
        scaled.base == operand && scaled.offset == 0)
      return follow(operand, std::nullopt, scaled.factor);
  return false;
}

/// The softmax, if `value` is one with zeros in the rows that hide every key.
static SoftmaxOp matchSafeSoftmax(Value value) {
  auto choice = value.getDefiningOp<WhereOp>();
  auto softmax = choice ? choice.getNo().getDefiningOp<SoftmaxOp>() : nullptr;
  if (!softmax || matchNumber(choice.getYes()) != 0 ||
      getSizes(softmax) != getSizes(value))
    return nullptr;
  Value condition = skipExpand(choice.getCondition());
  auto all = condition.getDefiningOp<AllOp>();
  auto test = all ? all.getInput().getDefiningOp<EqOp>() : nullptr;
  return test && test.getLhs() == softmax.getInput() &&
                 matchNumber(test.getRhs()) == -INFINITY &&
                 all.getAxes() == ArrayRef(softmax.getAxisAttr().getInt())
             ? softmax
             : nullptr;
}

/// Gives `value`, which broadcasts to the batch `own`, the two of `batch`.
static Value arrange(NNBuilder &b, Value value, const Sizes &own,
                     const Sizes &batch) {
  return b.reshape(b.expand(value, withBatch(own, value)),
                   withBatch(batch, value));
}

/// Takes the number by which `value` is scaled into `scale`.
static Value unscale(Value value, double &scale) {
  Affine scaled = Affine::match(skipBatchReshapes(value));
  if (scaled.offset != 0 || scaled.base == skipBatchReshapes(value))
    return value;
  scale *= scaled.factor;
  return scaled.base;
}

/// One mask of booleans if that does, and else the sum of all; or null.
static Value buildMask(NNBuilder &b, SmallVector<Mask> masks,
                       const Sizes &batch) {
  Value total;
  for (Mask &mask : llvm::reverse(masks)) {
    if (auto choice = skipExpand(mask.tensor).getDefiningOp<WhereOp>();
        choice && !mask.fill && masks.size() == 1) {
      std::pair given(matchNumber(choice.getYes()),
                      matchNumber(choice.getNo()));
      bool keeps = given.first == 0 && given.second == -INFINITY;
      if (keeps || (given.first == -INFINITY && given.second == 0))
        mask = {choice.getCondition(), mask.frame, -INFINITY, keeps};
    }
    Value tensor = b.withRank(b.getCompact(mask.tensor), mask.frame.size());
    Sizes own(ArrayRef(mask.frame).drop_back(2));
    if (countElements(getBatch(tensor)) == 1)
      tensor = b.reshape(tensor, withBatch({1, 1}, tensor));
    else if (own != batch)
      tensor = arrange(b, tensor, own, batch);
    if (mask.fill == -INFINITY && masks.size() == 1)
      return mask.keepsWhereSet ? tensor : b.logicalNot(tensor);
    // The least float swallows any score, so a row of them weighs keys alike.
    Value kept = total ? total : b.number(0);
    Value hidden =
        mask.fill ? b.number(std::min(*mask.fill, -FLT_MAX)) : nullptr;
    if (!mask.fill)
      total = total ? b.binary<AddOp>(total, tensor) : tensor;
    else
      total = mask.keepsWhereSet ? b.where(tensor, kept, hidden)
                                 : b.where(tensor, hidden, kept);
  }
  return total ? b.withRank(b.getCompact(total), 4) : nullptr;
}

/// Whether `mask` is a constant that hides the keys which `isHidden` names, and
/// changes nothing else.
static bool hidesJust(Value mask,
                      function_ref<bool(int64_t, int64_t)> isHidden) {
  ArrayRef<int64_t> shape = getShape(mask);
  auto floats = matchConstant(mask) ? readFloats(mask, shape) : std::nullopt;
  auto booleans = readIntegers(mask);
  return (floats || booleans) &&
         llvm::all_of(llvm::seq(llvm::product_of(shape)), [&](int64_t i) {
           bool hides = isHidden(i / shape[3] % shape[2], i % shape[3]);
           return booleans ? ((*booleans)[i] == 0) == hides
                  : hides  ? (*floats)[i] <= -FLT_MAX / 2
                           : (*floats)[i] == 0;
         });
}

/// `softmax(scale * query * keys + masks) * values`.
Value qopt::recomposeAttention(NNBuilder &b, Operation *op) {
  if (!multipliesData(op) || getShape(op->getOperand(0)).size() < 2)
    return nullptr;
  Value weights = skipBatchReshapes(op->getOperand(0));
  SoftmaxOp safe = matchSafeSoftmax(weights);
  SoftmaxOp softmax = safe ? safe : weights.getDefiningOp<SoftmaxOp>();
  Scores scores;
  if (!softmax || softmax.getAxis() + 1 != getShape(softmax).size() ||
      !softmax->hasOneUse() || !weights.hasOneUse() ||
      !op->getOperand(0).hasOneUse() ||
      softmax.getInput().getNumUses() != (safe ? 2 : 1) ||
      getBatch(op->getOperand(0)) != getBatch(op->getResult(0)) ||
      !scores.match(softmax.getInput()))
    return nullptr;

  // nn's attention has a batch, and a static number of heads.
  Value query = scores.product->getOperand(0),
        keys = scores.product->getOperand(1);
  Sizes inner = getBatch(scores.product->getResult(0));
  Size count = countElements(inner);
  Sizes batch = scores.frame.empty()
                    ? getBatch(skipBatchReshapes(query))
                    : Sizes(ArrayRef(scores.frame).drop_back(2));
  if (batch.size() != 2 || batch[1].getDim() < 1 ||
      countElements(batch) != count)
    batch = {count, 1};
  auto read = [&](Value operand) {
    return arrange(b,
                   b.reshape(unscale(operand, scores.scale), getSizes(operand)),
                   inner, batch);
  };
  query = read(query);
  keys = isa<LinearOp>(scores.product) ? read(keys) : b.transpose(read(keys));
  Value values = op->getOperand(1);
  values = arrange(b, isa<LinearOp>(op) ? b.transpose(values) : values,
                   getBatch(op->getResult(0)), batch);

  Value mask = buildMask(b, scores.masks, batch);
  bool isCausal = mask && getSizes(mask)[2] == getSizes(query)[2] &&
                  getSizes(mask)[3] == getSizes(keys)[2] &&
                  hidesJust(mask, std::less<>());
  if (isCausal ||
      (mask && hidesJust(mask, [](int64_t, int64_t) { return false; })))
    mask = nullptr;
  Sizes sizes = getSizes(query);
  sizes.back() = getSizes(values).back();
  Value result =
      b.make<AttentionOp>(sizes, query, keys, values, mask,
                          APFloat(static_cast<float>(scores.scale)), isCausal,
                          ArrayRef<int64_t>(), /*nan_if_blind=*/!safe);
  return b.reshape(result, getSizes(op->getResult(0)));
}
