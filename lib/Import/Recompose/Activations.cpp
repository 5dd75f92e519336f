//===- Activations.cpp - Activations in primitives ------------------------===//

#include "Recompose.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

namespace {
/// A number times some tensors.
struct Product {
  /// Looks through the products that only `op` reads.
  static std::optional<Product> match(Operation *op);
  void add(Value value, int depth);

  double coefficient = 1;
  SmallVector<Value, 2> factors;
};
} // namespace

void Product::add(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  bool opens = op && (depth == 0 || value.hasOneUse()) && depth < 3;
  if (std::optional<float> number = matchNumber(value)) {
    coefficient *= *number;
  } else if (opens && isa<MulOp>(op)) {
    for (Value operand : op->getOperands())
      add(operand, depth + 1);
  } else if (opens && isa<DivOp>(op) && matchNumber(op->getOperand(1))) {
    coefficient /= *matchNumber(op->getOperand(1));
    add(op->getOperand(0), depth + 1);
  } else {
    factors.push_back(value);
  }
}

std::optional<Product> Product::match(Operation *op) {
  if (!isa<DivOp, MulOp>(op))
    return std::nullopt;
  Product product;
  product.add(op->getResult(0), 0);
  bool keepsSizes = llvm::all_of(product.factors, [&](Value factor) {
    return getSizes(factor) == getSizes(op->getResult(0));
  });
  return keepsSizes ? std::optional(product) : std::nullopt;
}

static bool isAffineIn(Value value, Value x, double factor, double offset) {
  Affine found = Affine::match(value, x);
  return found.base == x && isClose(found.factor, factor) &&
         isClose(found.offset, offset);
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

/// The product of one half, the input and a gate, in any order.
Value qopt::recomposeGelu(NNBuilder &b, Operation *op) {
  std::optional<Product> product = Product::match(op);
  if (!product || product->factors.size() != 2)
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value x = product->factors[side];
    Affine gate = Affine::match(product->factors[1 - side]);
    Operation *curve = gate.base.getDefiningOp();
    if (!isa_and_present<ErfOp, ErfcOp, TanhOp>(curve) ||
        !isClose(product->coefficient * gate.factor, 0.5) ||
        !isClose(gate.offset, isa<ErfcOp>(curve) ? 0 : gate.factor))
      continue;
    if (!isa<TanhOp>(curve)) {
      double slope = llvm::numbers::inv_sqrt2 * (isa<ErfOp>(curve) ? 1 : -1);
      if (isAffineIn(curve->getOperand(0), x, slope, 0))
        return b.unary<GeluOp>(x, /*approximate=*/false);
      continue;
    }
    constexpr Cubic wanted{0, GeluOp::linear / 2, 0, GeluOp::cubic / 2};
    if (std::optional<Cubic> inner = matchCubic(curve->getOperand(0), x);
        inner && llvm::all_of_zip(*inner, wanted, isClose))
      return GeluOp::create(b, x.getType(), x, /*approximate=*/true,
                            deriveOrigin(op, "gelu"));
  }
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Sigmoids
//===----------------------------------------------------------------------===//

/// The `x` of `1 + exp(-x)`.
static Value matchSigmoidDivisor(Value value) {
  Affine sum = Affine::match(value);
  auto power = sum.base.getDefiningOp<ExpOp>();
  if (!power || sum.factor != 1 || sum.offset != 1)
    return nullptr;
  Operation *negation = power.getInput().getDefiningOp();
  return negation && negation->getNumOperands() != 0 &&
                 isAffineIn(power.getInput(), negation->getOperand(0), -1, 0)
             ? negation->getOperand(0)
             : nullptr;
}

/// Whether `gate * coefficient` is `hardsigmoid(x)`, at least for numbers.
static bool isHardSigmoid(Value gate, double coefficient, Value x) {
  float min = -INFINITY, max = INFINITY;
  for (int step = 0; step < 2; ++step)
    if (auto clamp = gate.getDefiningOp<ClampOpInterface>()) {
      min = std::max(min, clamp.getBounds().first);
      max = std::min(max, clamp.getBounds().second);
      gate = clamp->getOperand(0);
    }
  return min == 0 && isClose(max * coefficient, 1) &&
         isAffineIn(gate, x, max / 6.0, max / 2.0);
}

/// Sigmoid, SiLU and hardswish. A hard sigmoid by itself needs no op, since it
/// merges into the layer before it.
Value qopt::recomposeSigmoids(NNBuilder &b, Operation *op) {
  if (auto quotient = dyn_cast<DivOp>(op))
    if (Value x = matchSigmoidDivisor(quotient.getRhs());
        x && x.getType() == quotient.getType()) {
      if (quotient.getLhs() == x)
        return b.unary<SiluOp>(x);
      if (matchNumber(quotient.getLhs()) == 1)
        return b.unary<SigmoidOp>(x);
    }
  std::optional<Product> product = Product::match(op);
  if (!product || product->factors.size() != 2)
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value x = product->factors[side], gate = product->factors[1 - side];
    if (auto sigmoid = gate.getDefiningOp<SigmoidOp>();
        sigmoid && sigmoid.getInput() == x && gate.hasOneUse() &&
        product->coefficient == 1)
      return b.unary<SiluOp>(x);
    if (isHardSigmoid(gate, product->coefficient, x))
      return b.unary<HardswishOp>(x);
  }
  return nullptr;
}
