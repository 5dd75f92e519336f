//===- SizeAlgebra.cpp - Normal forms and ranges of sizes -----------------===//
//
// MLIR simplifies affine expressions, but sizes multiply symbols: a reshape of
// `batch * length * 384` elements must be seen to give `batch` rows again.
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/Sizes.h"

#include "mlir/IR/AffineMap.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::qopt;
using Kind = AffineExprKind;

/// Products of sums grow exponentially. A size beyond this stays as written.
static constexpr size_t maxTerms = 64, maxFactors = 16;

/// Orders by structure, since addresses differ from run to run.
static bool precedes(AffineExpr x, AffineExpr y) {
  if (x == y)
    return false;
  if (x.getKind() != y.getKind())
    return x.getKind() > y.getKind();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(x))
    return symbol.getPosition() < cast<AffineSymbolExpr>(y).getPosition();
  if (auto number = dyn_cast<AffineConstantExpr>(x))
    return number.getValue() < cast<AffineConstantExpr>(y).getValue();
  auto first = dyn_cast<AffineBinaryOpExpr>(x);
  auto second = dyn_cast<AffineBinaryOpExpr>(y);
  return first && (first.getLHS() == second.getLHS()
                       ? precedes(first.getRHS(), second.getRHS())
                       : precedes(first.getLHS(), second.getLHS()));
}

namespace {
/// Sorted factors, each a symbol or a quotient that is not exact.
using Monomial = SmallVector<AffineExpr, 2>;

struct HighestFirst {
  bool operator()(const Monomial &x, const Monomial &y) const {
    return x.size() != y.size()
               ? x.size() > y.size()
               : std::lexicographical_compare(x.begin(), x.end(), y.begin(),
                                              y.end(), precedes);
  }
};

/// No coefficient is 0.
using Polynomial = std::map<Monomial, int64_t, HighestFirst>;

class Normalizer {
public:
  explicit Normalizer(MLIRContext *context) : context(context) {}

  Polynomial read(AffineExpr expression);
  AffineExpr write(const Polynomial &sum) const;

  bool hasOverflowed = false;

private:
  Polynomial multiplyAdd(Polynomial sum, const Polynomial &x,
                         const Polynomial &y);
  std::optional<Polynomial> divideExactly(Polynomial x, const Polynomial &y);
  Polynomial divide(const Polynomial &x, const Polynomial &y);

  MLIRContext *context;
};
} // namespace

static Polynomial getNumber(int64_t value) {
  return value == 0 ? Polynomial() : Polynomial{{Monomial(), value}};
}

Polynomial Normalizer::multiplyAdd(Polynomial sum, const Polynomial &x,
                                   const Polynomial &y) {
  for (const auto &[first, a] : x)
    for (const auto &[second, b] : y) {
      Monomial factors;
      std::merge(first.begin(), first.end(), second.begin(), second.end(),
                 std::back_inserter(factors), precedes);
      int64_t product = 0, &total = sum[factors];
      hasOverflowed |= llvm::MulOverflow(a, b, product) ||
                       llvm::AddOverflow(total, product, total) ||
                       total == INT64_MIN || sum.size() > maxTerms ||
                       factors.size() > maxFactors;
      if (hasOverflowed)
        return {};
      if (total == 0)
        sum.erase(factors);
    }
  return sum;
}

std::optional<Polynomial> Normalizer::divideExactly(Polynomial x,
                                                    const Polynomial &y) {
  Polynomial quotient;
  const auto &[leading, divisor] = *y.begin();
  while (!x.empty() && quotient.size() < maxTerms) {
    auto [factors, coefficient] = *x.begin();
    Monomial rest;
    std::set_difference(factors.begin(), factors.end(), leading.begin(),
                        leading.end(), std::back_inserter(rest), precedes);
    if (rest.size() + leading.size() != factors.size() ||
        coefficient % divisor != 0)
      return std::nullopt;
    quotient[rest] = coefficient / divisor;
    x = multiplyAdd(x, {{rest, -quotient[rest]}}, y);
  }
  return x.empty() ? std::optional(quotient) : std::nullopt;
}

/// Rounds down.
Polynomial Normalizer::divide(const Polynomial &x, const Polynomial &y) {
  if (std::optional<Polynomial> exact =
          y.empty() ? std::nullopt : divideExactly(x, y))
    return *exact;
  int64_t divisor =
      y.size() == 1 && y.begin()->first.empty() ? y.begin()->second : 0;
  if (divisor <= 0)
    return {{{write(x).floorDiv(write(y))}, 1}};

  Polynomial whole, rest;
  int64_t common = divisor;
  for (const auto &[factors, coefficient] : x) {
    int64_t remainder = llvm::mod(coefficient, divisor);
    if (!factors.empty() && remainder != 0)
      remainder = coefficient;
    if (remainder != coefficient)
      whole[factors] = (coefficient - remainder) / divisor;
    if (remainder != 0)
      rest[factors] = remainder;
    if (!factors.empty())
      common = std::gcd(common, remainder);
  }
  if (common == divisor)
    return whole;
  if (common != 1)
    return multiplyAdd(
        whole, getNumber(1),
        divide(divide(rest, getNumber(common)), getNumber(divisor / common)));

  // (a / b + c) / d is (a + c * b) / (b * d), as along a chain of convolutions.
  auto [factors, coefficient] = *rest.begin();
  auto inner = dyn_cast<AffineBinaryOpExpr>(factors.front());
  if (inner && factors.size() == 1 && coefficient == 1 &&
      inner.getKind() == Kind::FloorDiv &&
      isa<AffineConstantExpr>(inner.getRHS()) &&
      cast<AffineConstantExpr>(inner.getRHS()).getValue() > 0) {
    rest.erase(rest.begin());
    Polynomial step = read(inner.getRHS());
    return multiplyAdd(whole, getNumber(1),
                       divide(multiplyAdd(read(inner.getLHS()), rest, step),
                              multiplyAdd({}, step, y)));
  }
  return multiplyAdd(whole, getNumber(1),
                     {{{write(rest).floorDiv(divisor)}, 1}});
}

Polynomial Normalizer::read(AffineExpr expression) {
  if (auto number = dyn_cast<AffineConstantExpr>(expression)) {
    hasOverflowed |= number.getValue() == INT64_MIN;
    return getNumber(hasOverflowed ? 0 : number.getValue());
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return {{{expression}, 1}};
  Polynomial x = read(binary.getLHS()), y = read(binary.getRHS());
  auto negate = [&](const Polynomial &sum) {
    return multiplyAdd({}, sum, getNumber(-1));
  };
  switch (binary.getKind()) {
  case Kind::Add:
    return multiplyAdd(x, y, getNumber(1));
  case Kind::Mul:
    return multiplyAdd({}, x, y);
  case Kind::FloorDiv:
    return divide(x, y);
  case Kind::CeilDiv:
    return divide(multiplyAdd(multiplyAdd(x, y, getNumber(1)), getNumber(-1),
                              getNumber(1)),
                  y);
  default:
    return multiplyAdd(x, divide(x, y), negate(y));
  }
}

AffineExpr Normalizer::write(const Polynomial &sum) const {
  AffineExpr result = getAffineConstantExpr(0, context);
  for (const auto &[factors, coefficient] : sum)
    result =
        result + llvm::accumulate(factors, getAffineConstantExpr(1, context),
                                  std::multiplies<>()) *
                     coefficient;
  return result;
}

Size Size::normalize() const {
  if (!isa_and_present<AffineBinaryOpExpr>(expression))
    return *this;
  Normalizer normalizer(expression.getContext());
  Polynomial sum = normalizer.read(expression);
  return normalizer.hasOverflowed ? *this : Size(normalizer.write(sum));
}

SizeRange qopt::getRange(Size size, ArrayRef<SizeRange> symbols) {
  if (size.isStatic())
    return {size.getDim(), size.getDim()};
  if (!size.isKnown())
    return {};
  AffineExpr expression = size.getExpr(nullptr);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbol.getPosition() < symbols.size() ? symbols[symbol.getPosition()]
                                                 : SizeRange();
  auto binary = cast<AffineBinaryOpExpr>(expression);
  SizeRange x = getRange(Size(binary.getLHS()), symbols);
  SizeRange y = getRange(Size(binary.getRHS()), symbols);
  Kind kind = binary.getKind();
  if (kind != Kind::Add && kind != Kind::Mul && y.min <= 0)
    return x.min < 0 || y.min < 0
               ? SizeRange()
               : SizeRange{0, kind == Kind::Mod ? y.max : x.max};
  if (kind == Kind::Mod)
    return {0, y.max - 1};

  SizeRange result{INT64_MAX, INT64_MIN};
  for (int64_t a : {x.min, x.max})
    for (int64_t b : {y.min, y.max}) {
      APInt first(64, a, /*isSigned=*/true), second(64, b, /*isSigned=*/true);
      int64_t corner = kind == Kind::Add ? first.sadd_sat(second).getSExtValue()
                       : kind == Kind::Mul
                           ? first.smul_sat(second).getSExtValue()
                       : kind == Kind::FloorDiv ? llvm::divideFloorSigned(a, b)
                                                : llvm::divideCeilSigned(a, b);
      result = {std::min(result.min, corner), std::max(result.max, corner)};
    }
  return result;
}
