//===- Norms.cpp - Norms and softmax --------------------------------------===//

#include "Recompose.h"

#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// The mean, if `value` is `x - mean(x)`.
static std::optional<Reduction> matchCentred(Value value) {
  auto difference = value.getDefiningOp<SubOp>();
  Value statistic = difference ? skipExpand(difference.getRhs()) : nullptr;
  auto mean = statistic ? Reduction::matchMean(statistic) : std::nullopt;
  return mean && mean->input == difference.getLhs() &&
                 mean->isAlignedWith(statistic)
             ? mean
             : std::nullopt;
}

/// What `value` is the square of; or null.
static Value matchSquare(Value value) {
  if (auto power = value.getDefiningOp<PowOp>())
    return matchNumber(power.getRhs()) == 2 &&
                   power.getLhs().getType() == value.getType()
               ? power.getLhs()
               : nullptr;
  auto product = value.getDefiningOp<MulOp>();
  return product && product.getLhs() == product.getRhs() ? product.getLhs()
                                                         : nullptr;
}

namespace {
/// `variance + epsilon`, or the same with the mean taken to be 0.
struct Spread {
  Reduction rows;
  bool isCentred = true;
  float epsilon = 0;
};
} // namespace

static std::optional<Spread> matchMeanSquare(Value value) {
  std::optional<Reduction> mean = Reduction::matchMean(value);
  Value root = mean ? matchSquare(mean->input) : nullptr;
  if (!root)
    return std::nullopt;
  std::optional<Reduction> inner = matchCentred(root);
  if (inner && inner->axes == mean->axes)
    return Spread{*inner};
  return Spread{{root, mean->axes}, /*isCentred=*/false};
}

bool qopt::isVariance(Value value) {
  std::optional<Spread> spread = matchMeanSquare(value);
  return spread && spread->isCentred;
}

static std::optional<Spread> matchSpread(Value value) {
  value = skipReshapes(value);
  float epsilon = 0;
  for (auto [rest, number] : eitherWay<AddOp>(value))
    if (std::optional<float> known = matchNumber(number)) {
      value = skipReshapes(rest);
      epsilon = *known;
    }
  // Flax writes `max(mean(x * x) - mean(x) * mean(x), 0)`.
  auto relu = value.getDefiningOp<ReluOp>();
  auto difference = (relu ? relu.getInput() : value).getDefiningOp<SubOp>();
  std::optional<Spread> spread =
      matchMeanSquare(difference ? difference.getLhs() : value);
  if (spread && difference) {
    Value mean = matchSquare(skipReshapes(difference.getRhs()));
    if (!mean || spread->isCentred ||
        !(Reduction::matchMean(mean) == spread->rows) ||
        getSizes(difference.getLhs()) != getSizes(difference.getRhs()))
      return std::nullopt;
    spread->isCentred = true;
  }
  if (spread)
    spread->epsilon = epsilon;
  return spread;
}

/// The spread that `value` is the square root of, or else one over that.
static std::optional<Spread> matchRoot(Value value, bool isInverse) {
  Operation *op = skipReshapes(value).getDefiningOp();
  if (!op)
    return std::nullopt;
  if (isa<ReciprocalOp>(op) ||
      (isa<DivOp>(op) && matchNumber(op->getOperand(0)) == 1))
    return isInverse ? matchRoot(op->getOperands().back(), false)
                     : std::nullopt;
  bool fits = isa<PowOp>(op)
                  ? matchNumber(op->getOperand(1)) == (isInverse ? -0.5 : 0.5)
              : isInverse ? isa<RsqrtOp>(op)
                          : isa<SqrtOp>(op);
  return fits ? matchSpread(op->getOperand(0)) : std::nullopt;
}

/// The spread, if `factor` is one over its root, maybe times a `weight`.
static std::optional<Spread> matchFactor(Value factor, Value &weight) {
  auto aligned = [](Value root) {
    std::optional<Spread> spread = matchRoot(root, /*isInverse=*/true);
    return spread && spread->rows.isAlignedWith(root) ? spread : std::nullopt;
  };
  for (auto [root, other] : eitherWay<MulOp>(factor))
    if (std::optional<Spread> spread =
            matchConstant(other) ? aligned(skipExpand(root)) : std::nullopt) {
      weight = other;
      return spread;
    }
  return aligned(factor);
}

static bool areLast(const Reduction &rows) {
  return rows.axes.front() + rows.axes.size() == getShape(rows.input).size();
}

static Value normalize(NNBuilder &b, const Spread &spread, Operation *last) {
  const auto &[input, axes] = spread.rows;
  auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(input).size()));
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) {
    return !llvm::is_contained(spread.rows.axes, dim);
  });
  Value moved = b.permute(input, order);
  Sizes whole = getSizes(moved);
  Sizes sizes(ArrayRef<Size>(whole).drop_back(axes.size()));
  sizes.push_back(countElements(ArrayRef(whole).take_back(axes.size())));
  Value rows = b.reshape(moved, sizes);
  APFloat epsilon(spread.epsilon);
  if (spread.isCentred)
    rows = b.make<LayerNormOp>(sizes, rows, ValueRange(), epsilon);
  else
    rows = RmsNormOp::create(b, rows.getType(), rows, ValueRange(), epsilon,
                             deriveOrigin(last, "rms_norm"));
  return b.permute(b.reshape(rows, whole), invertPermutationVector(order));
}

/// `(x - mean(x)) * rsqrt(variance(x) + epsilon)`, and its other spellings.
Value qopt::recomposeNorm(NNBuilder &b, Operation *op) {
  if (!isa<DivOp, MulOp>(op))
    return nullptr;
  for (unsigned side : llvm::seq(isa<MulOp>(op) ? 2 : 1)) {
    Value x = op->getOperand(side),
          other = skipExpand(op->getOperand(1 - side));
    Value weight;
    std::optional<Spread> spread = isa<MulOp>(op)
                                       ? matchFactor(other, weight)
                                       : matchRoot(other, /*isInverse=*/false);
    if (!spread || spread->rows.axes.empty() ||
        getSizes(x) != getSizes(op->getResult(0)) ||
        (isa<DivOp>(op) && !spread->rows.isAlignedWith(other)) ||
        !(spread->isCentred ? matchCentred(x) == spread->rows
                            : x == spread->rows.input && areLast(spread->rows)))
      continue;
    Value result = normalize(b, *spread, op);
    return weight ? b.binary<MulOp>(result, weight) : result;
  }
  return nullptr;
}

/// Whether `part` has the first dimensions of `whole`, and then only ones.
static bool isLeadingPart(Value part, Value whole) {
  Sizes own = getSizes(part), all = getSizes(whole);
  auto *rest = llvm::mismatch(own, all).first;
  return own.size() == all.size() &&
         std::all_of(rest, own.end(), [](Size size) { return size == 1; });
}

/// Whether `offset` is `bias - mean * factor`. There may be no bias.
static bool matchOffset(Value offset, Value factor, const Reduction &rows,
                        Value &bias) {
  auto isProduct = [&](Value value, bool isNegated) {
    return llvm::any_of(eitherWay<MulOp>(value), [&](auto operands) {
      Value mean = skipExpand(operands.first);
      auto negation = mean.template getDefiningOp<NegOp>();
      return operands.second == factor && rows.isAlignedWith(mean) &&
             isNegated == (negation != nullptr) &&
             Reduction::matchMean(negation ? negation.getInput() : mean) ==
                 rows;
    });
  };
  for (auto [product, other] : eitherWay<AddOp>(offset))
    if (isProduct(product, /*isNegated=*/true))
      bias = other;
  if (auto difference = offset.getDefiningOp<SubOp>();
      difference && isProduct(difference.getRhs(), /*isNegated=*/false))
    bias = difference.getLhs();
  return bias ? matchConstant(bias) != nullptr
              : isProduct(offset, /*isNegated=*/true);
}

/// `x * a + (bias - mean(x) * a)`, with `a = weight * rsqrt(variance(x) +
/// epsilon)`. For a group norm, all but the last two ops are on a reshape of
/// `x`.
Value qopt::recomposeScaledNorm(NNBuilder &b, Operation *op) {
  for (auto [product, outerOffset] : eitherWay<AddOp>(op->getResult(0)))
    for (auto [x, outerFactor] : eitherWay<MulOp>(product)) {
      Value factor = skipReshapes(outerFactor),
            offset = skipReshapes(outerOffset);
      Value weight, bias;
      std::optional<Spread> spread = matchFactor(factor, weight);
      Sizes sizes = getSizes(op->getResult(0)), outer = getSizes(outerFactor);
      if (!spread || !spread->isCentred || spread->rows.axes.empty() ||
          getSizes(x) != sizes || getSizes(outerOffset) != outer ||
          getSizes(offset) != getSizes(factor) ||
          skipReshapes(x) != skipReshapes(spread->rows.input) ||
          !matchOffset(offset, factor, spread->rows, bias))
        continue;
      bool isReshaped = x != spread->rows.input || factor != outerFactor;
      if (isReshaped && !(isLeadingPart(outerFactor, x) &&
                          isLeadingPart(factor, spread->rows.input)))
        continue;

      // Parameters for each channel apply in the shape of `x`.
      Sizes channels = outer;
      channels.front() = 1;
      auto isPerChannel = [&](Value parameter) {
        Sizes wanted = getSizes(factor);
        wanted.front() = 1;
        return !parameter || (getSizes(parameter) == wanted &&
                              countElements(wanted) == countElements(channels));
      };
      bool moves = isReshaped && isPerChannel(weight) && isPerChannel(bias);
      Value result = normalize(b, *spread, op);
      if (moves)
        result = b.reshape(result, sizes);
      if (weight)
        result = b.binary<MulOp>(result,
                                 moves ? b.reshape(weight, channels) : weight);
      if (bias)
        result =
            b.binary<AddOp>(result, moves ? b.reshape(bias, channels) : bias);
      return b.reshape(result, sizes);
    }
  return nullptr;
}

Value qopt::absorbNormParameter(NNBuilder &b, Operation *op) {
  if (!isa<AddOp, MulOp>(op))
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value rows = op->getOperand(side), parameter = op->getOperand(1 - side);
    Operation *norm = rows.getDefiningOp();
    if (!isa_and_present<LayerNormOp, RmsNormOp>(norm) || !rows.hasOneUse() ||
        rows.getType() != op->getResult(0).getType() ||
        norm->getNumOperands() > (isa<MulOp>(op) ? 1 : 2) ||
        (isa<AddOp>(op) && isa<RmsNormOp>(norm)) || !matchConstant(parameter))
      continue;
    Size width = getSizes(rows).back();
    if (getShape(parameter).empty() || getSizes(parameter).back() != width ||
        countElements(getSizes(parameter)) != width)
      continue;
    SmallVector<Value> operands(norm->getOperands());
    if (isa<AddOp>(op) && operands.size() == 1)
      operands.push_back(b.expand(b.number(1), {width}));
    operands.push_back(b.reshape(parameter, {width}));
    Operation *whole = b.clone(*norm);
    whole->setOperands(operands);
    if (auto layerNorm = dyn_cast<LayerNormOp>(whole))
      layerNorm.removeOriginAttr();
    return whole->getResult(0);
  }
  return nullptr;
}

/// `exp(x - max(x)) / sum(exp(x - max(x)))`.
Value qopt::recomposeSoftmax(NNBuilder &b, Operation *op) {
  Value powers, total;
  if (auto quotient = dyn_cast<DivOp>(op))
    std::tie(powers, total) = std::pair(quotient.getLhs(), quotient.getRhs());
  for (auto [first, second] : eitherWay<MulOp>(op->getResult(0)))
    if (Operation *inverse = skipExpand(second).getDefiningOp();
        isa_and_present<ReciprocalOp>(inverse) ||
        (isa_and_present<DivOp>(inverse) &&
         matchNumber(inverse->getOperand(0)) == 1))
      std::tie(powers, total) = std::pair(first, inverse->getOperands().back());
  auto exponential = powers ? powers.getDefiningOp<ExpOp>() : nullptr;
  auto shift =
      exponential ? exponential.getInput().getDefiningOp<SubOp>() : nullptr;
  if (!shift || getSizes(powers) != getSizes(op->getResult(0)))
    return nullptr;
  total = skipExpand(total);
  std::optional<Reduction> sum = Reduction::matchSum(total);
  Value statistic = skipExpand(shift.getRhs()),
        greatest = skipReshapes(statistic);
  if (auto start = greatest.getDefiningOp<HardtanhOp>();
      start && start.getBounds() == std::pair(-FLT_MAX, INFINITY))
    greatest = skipReshapes(start.getInput());
  auto maximum = greatest.getDefiningOp<AmaxOp>();
  if (!sum || !maximum || sum->input != powers || sum->axes.size() != 1 ||
      !sum->isAlignedWith(total) || !sum->isAlignedWith(statistic) ||
      maximum.getInput() != shift.getLhs() ||
      maximum.getAxes() != ArrayRef(sum->axes))
    return nullptr;
  return b.make<SoftmaxOp>(getSizes(powers), shift.getLhs(), sum->axes.front());
}
