//===- Transformers.cpp - Recover the ops of transformers -----------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static std::optional<float> matchNumber(Value value) {
  if (llvm::any_of(getShape(value), [](int64_t size) { return size != 1; }))
    return std::nullopt;
  auto numbers = readFloats(value, getShape(value));
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

/// The operands of a commutative `OpT` in both orders; none for another op.
template <typename OpT>
static SmallVector<std::pair<Value, Value>, 2> eitherWay(Value value) {
  auto op = value.getDefiningOp<OpT>();
  if (!op)
    return {};
  return {{op.getLhs(), op.getRhs()}, {op.getRhs(), op.getLhs()}};
}

/// The origin of `part`, as if its module had called `kind`.
static OriginAttr deriveOrigin(Operation *part, StringRef kind) {
  OriginAttr old = getOrigin(part);
  if (!old)
    return nullptr;
  Builder b(part);
  StringAttr module = old.getModule();
  return OriginAttr::get(
      b.getContext(),
      b.getStringAttr(module ? module.getValue() + "." + kind : kind), module,
      old.getType(), b.getStringAttr(kind), 0);
}

//===----------------------------------------------------------------------===//
// RMS norm
//===----------------------------------------------------------------------===//

/// The epsilon, if `factor` is `rsqrt(mean(x * x) + epsilon)` along rows.
static std::optional<float> matchInverseRms(Value factor, Value x) {
  auto root = factor.getDefiningOp<RsqrtOp>();
  if (!root)
    return std::nullopt;
  for (auto [first, epsilon] : eitherWay<AddOp>(root.getInput())) {
    auto mean = first.getDefiningOp<MeanOp>();
    auto square = mean ? mean.getInput().getDefiningOp<MulOp>() : nullptr;
    if (square && square.getLhs() == x && square.getRhs() == x &&
        mean.getKeepDims() &&
        mean.getAxes() == ArrayRef<int64_t>(getShape(x).size() - 1))
      return matchNumber(epsilon);
  }
  return std::nullopt;
}

static LogicalResult recomposeRmsNorm(RewriterBase &rewriter, MulOp op) {
  for (auto [x, factor] : eitherWay<MulOp>(op)) {
    if (x.getType() != op.getType())
      continue;
    if (std::optional<float> epsilon = matchInverseRms(factor, x)) {
      rewriter.replaceOpWithNewOp<RmsNormOp>(op, op.getType(), x, ValueRange(),
                                             APFloat(*epsilon),
                                             deriveOrigin(op, "rms_norm"));
      return success();
    }
    auto norm = x.getDefiningOp<RmsNormOp>();
    if (norm && norm.getParameters().empty() && x.hasOneUse() &&
        matchConstant(factor) && getShape(factor) == getShape(x).take_back()) {
      rewriter.replaceOpWithNewOp<RmsNormOp>(op, op.getType(), norm.getInput(),
                                             factor, norm.getEpsilonAttr(),
                                             norm.getOriginAttr());
      return success();
    }
  }
  return failure();
}

//===----------------------------------------------------------------------===//
// GELU
//===----------------------------------------------------------------------===//

using Cubic = std::array<double, 4>;

/// `value` as a polynomial in `x`, if a few sums and products make it one.
static std::optional<Cubic> matchCubic(Value value, Value x, int depth = 6) {
  if (value == x)
    return Cubic{0, 1};
  if (std::optional<float> number = matchNumber(value))
    return Cubic{*number};
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !isa_and_present<AddOp, MulOp>(op))
    return std::nullopt;
  std::optional<Cubic> lhs = matchCubic(op->getOperand(0), x, depth - 1);
  std::optional<Cubic> rhs = matchCubic(op->getOperand(1), x, depth - 1);
  if (!lhs || !rhs)
    return std::nullopt;
  Cubic result{};
  for (auto [i, a] : llvm::enumerate(*lhs))
    for (auto [j, b] : llvm::enumerate(*rhs)) {
      if (isa<AddOp>(op))
        result[i] = a + (*rhs)[i];
      else if (i + j < result.size())
        result[i + j] += a * b;
      else if (a * b != 0)
        return std::nullopt;
    }
  return result;
}

static bool isGeluGate(Value gate, Value x) {
  constexpr Cubic wanted{0, GeluOp::linear / 2, 0, GeluOp::cubic / 2};
  for (auto [first, one] : eitherWay<AddOp>(gate)) {
    auto tanh = first.getDefiningOp<TanhOp>();
    if (!tanh || matchNumber(one) != 1.0f)
      continue;
    std::optional<Cubic> inner = matchCubic(tanh.getInput(), x);
    return inner && llvm::all_of_zip(*inner, wanted, [](double a, double b) {
             return std::abs(a - b) <= 1e-6 * b;
           });
  }
  return false;
}

/// The result is the product of one half, the input and the gate, in any order.
static LogicalResult recomposeGelu(RewriterBase &rewriter, MulOp op) {
  for (auto [pair, third] : eitherWay<MulOp>(op))
    for (auto [first, second] : eitherWay<MulOp>(pair))
      for (auto [half, x, gate] :
           {std::tuple(first, second, third), std::tuple(first, third, second),
            std::tuple(third, first, second)})
        if (x.getType() == op.getType() && isGeluGate(gate, x) &&
            matchNumber(half) == 0.5f) {
          rewriter.replaceOpWithNewOp<GeluOp>(op, op.getType(), x,
                                              /*approximate=*/true,
                                              deriveOrigin(op, "gelu"));
          return success();
        }
  return failure();
}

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

static void recomposeRotary(RewriterBase &rewriter, AddOp op) {
  auto isTable = [&](Value table) {
    return getShape(table).size() == op.getType().getShape().size() &&
           getShape(table).back() == op.getType().getShape().back();
  };
  for (auto [straight, crossed] : eitherWay<AddOp>(op))
    for (auto [x, cos] : eitherWay<MulOp>(straight))
      for (auto [rotated, sin] : eitherWay<MulOp>(crossed))
        if (x.getType() == op.getType() && isRotated(rotated, x) &&
            isTable(cos) && isTable(sin))
          return rewriter.replaceOp(op,
                                    createRotary(rewriter, op, x, cos, sin));
}

void nn::recomposeTransformerOp(RewriterBase &rewriter, Operation *last) {
  if (auto add = dyn_cast<AddOp>(last))
    recomposeRotary(rewriter, add);
  else if (auto mul = dyn_cast<MulOp>(last);
           mul && failed(recomposeRmsNorm(rewriter, mul)))
    (void)recomposeGelu(rewriter, mul);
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

void nn::absorbDataMovement(RewriterBase &rewriter, AttentionOp op) {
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
