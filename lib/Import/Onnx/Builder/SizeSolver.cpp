//===- SizeSolver.cpp - What is known of the sizes ------------------------===//

#include "GraphBuilder.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// No tensor has so many elements.
static constexpr int64_t beyondSizes = int64_t(1) << 40;
static constexpr int maxTermsToCompare = 40;

static bool fitsBudget(AffineExpr expression, int &budget) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  return binary ? fitsBudget(binary.getLHS(), budget) &&
                      fitsBudget(binary.getRHS(), budget)
                : --budget >= 0;
}

bool SizeSolver::isTooLong(Size size, int maxTerms) {
  return size.isKnown() && !size.isStatic() &&
         !fitsBudget(size.getExpr(nullptr), maxTerms);
}

SizeRange SizeSolver::getRange(Size size) const {
  SizeRange range = symbols.getRange(size);
  if (range.min < 0 &&
      dimensions.contains(resolve(size).getExpr(b.getContext())))
    range.min = 0;
  return range;
}

std::optional<int64_t> SizeSolver::getExample(Size size) const {
  size = resolve(size);
  if (!size.isStatic() &&
      (!hasExamples || !size.isKnown() || nn::dependsOn(size, withoutExample)))
    return std::nullopt;
  return symbols.getExample(size);
}

void SizeSolver::noteDimension(Size size) {
  if (!size.isStatic())
    dimensions.insert(size.getExpr(nullptr));
}

/// Each comparison doubles an expression, so a long one gets a symbol.
Size SizeSolver::shorten(Size size) {
  size = resolve(size);
  return isTooLong(size, maxTermsToCompare) && !b.hasFailed()
             ? takeFromData(b.size(size).getValue(), getExample(size),
                            /*isDimension=*/false)
             : size;
}

Size SizeSolver::isNatural(Size size) {
  if (getRange(size).min >= 0)
    return 1;
  if (getRange(size * -1 - 1).min >= 0)
    return 0;
  size = shorten(size);
  Size truth = floorDivide(size + beyondSizes, beyondSizes);
  if (truth.isKnown() && !truth.isStatic())
    signTests[truth.getExpr(nullptr)] = size;
  return truth;
}

Size SizeSolver::isZero(Size size) {
  size = resolve(size);
  // A dimension plus a number, as when a shape is compared with -1.
  if (getRange(size - 1).min >= 0 || getRange(size * -1 - 1).min >= 0)
    return 0;
  size = shorten(size);
  Size truth = resolve(isNatural(size) * isNatural(size * -1));
  if (truth.isKnown() && !truth.isStatic())
    zeroTests[truth.getExpr(nullptr)] = size;
  return truth;
}

bool SizeSolver::isEquality(Size truth) const {
  return zeroTests.contains(truth.getExpr(b.getContext()));
}

Size SizeSolver::maximum(Size x, Size y) {
  if (!x.isKnown() || !y.isKnown())
    return ShapedType::kDynamic;
  if (getRange(x).min >= getRange(y).max || getRange(x - y).min >= 0)
    return x;
  if (getRange(y).min >= getRange(x).max || getRange(y - x).min >= 0)
    return y;
  if (!symbols.hasDrafts()) {
    Size lead = shorten(x - y);
    Size result = resolve(y + lead * isNatural(lead));
    if (getRange(x).min >= 0 || getRange(y).min >= 0)
      noteDimension(result);
    return result;
  }
  // A later op may tell which of the two it is.
  Size choice = symbols.addChoice(x, y, /*isMaximum=*/true);
  if (!getExample(x - y))
    withoutExample.push_back(countSymbols(choice.getExpr(nullptr)) - 1);
  return choice;
}

Size SizeSolver::minimum(Size x, Size y) {
  Size result = resolve(maximum(x * -1, y * -1) * -1);
  if (result.isKnown() && getRange(x).min >= 0 && getRange(y).min >= 0)
    noteDimension(result);
  return result;
}

bool SizeSolver::require(Size size, bool isEquality) {
  size = resolve(size);
  if (!size.isKnown())
    return false;
  auto [min, max] = getRange(size);
  if (max < 0 || (isEquality && min > 0))
    return false;
  if (min >= 0 && (!isEquality || max == 0))
    return true;
  // A condition of the model would also refuse the runs that skip the region.
  if (b.isInRegion()) {
    Tensor value = b.size(size);
    b.assertThat(isEquality ? equal(value, 0) : value >= 0,
                 "the sizes of its inputs do not fit");
    return true;
  }
  if (std::optional<int64_t> example = getExample(size);
      example && (isEquality ? *example != 0 : *example < 0)) {
    b.blameExamples();
    return false;
  }
  symbols.require(size, isEquality);
  return true;
}

bool SizeSolver::requireEqual(Size x, Size y) {
  AffineExpr truth = resolve(x).getExpr(b.getContext());
  if (auto test = zeroTests.find(truth); test != zeroTests.end() && y == 1)
    return require(test->second, /*isEquality=*/true);
  if (auto test = signTests.find(truth);
      test != signTests.end() && (y == 0 || y == 1))
    return require(y == 1 ? test->second : test->second * -1 - 1,
                   /*isEquality=*/false);
  return require(x - y, /*isEquality=*/true);
}

bool SizeSolver::requireAtMost(Size x, Size y) {
  return require(y - x, /*isEquality=*/false);
}

std::optional<Size> SizeSolver::broadcast(Size x, Size y) {
  x = resolve(x);
  y = resolve(y);
  if (x == y || y == 1)
    return x;
  if (x == 1)
    return y;
  std::optional<int64_t> first = getExample(x), second = getExample(y);
  if (first && second && first != second && (first == 1 || second == 1))
    return requireEqual(first == 1 ? x : y, 1)
               ? std::optional(first == 1 ? y : x)
               : std::nullopt;
  if (!requireEqual(x, y))
    return std::nullopt;
  // The simpler spelling serves later ops better.
  bool isSecondSimpler = y.isStatic() ||
                         findData(y).size() < findData(x).size() ||
                         (!x.isStatic() && isTooLong(x, 1) && !isTooLong(y, 1));
  return isSecondSimpler ? y : x;
}

int64_t SizeSolver::fix(Size size, StringRef what) {
  size = resolve(size);
  if (size.isStatic())
    return size.getDim();
  if (SmallVector<Value> sources = findData(size); !sources.empty()) {
    b.needConstants(sources, what);
    return 1;
  }
  std::optional<int64_t> example = getExample(size);
  return b.check(example && requireEqual(size, *example),
                 "{0} must be static, and no example input tells it", what)
             ? example.value_or(1)
             : 1;
}

Size SizeSolver::addFromData(std::optional<int64_t> example, bool isDimension) {
  unsigned symbol = symbols.addFromData(
      {isDimension ? 0 : -INT32_MAX, INT32_MAX}, example.value_or(1));
  if (!example)
    withoutExample.push_back(symbol);
  return Size(b.nn.getAffineSymbolExpr(symbol));
}

void SizeSolver::set(Size symbol, Value scalar) {
  unsigned number = countSymbols(symbol.getExpr(nullptr)) - 1;
  nn::SetSizeOp::create(b.nn, number, scalar);
  data[number] = scalar;
}

Size SizeSolver::takeFromData(Value scalar, std::optional<int64_t> example,
                              bool isDimension) {
  Size symbol = addFromData(example, isDimension);
  set(symbol, scalar);
  return symbol;
}

SmallVector<Value> SizeSolver::findData(Size size) const {
  SmallVector<Value> found;
  if (size.isKnown() && !size.isStatic())
    size.getExpr(nullptr).walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        if (Value source = data.lookup(symbol.getPosition()))
          found.push_back(source);
    });
  return found;
}
