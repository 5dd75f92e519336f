//===- ExpandMath.cpp - Functions as polynomials --------------------------===//

#include "Kernels.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::arith;

/// Upstream reduces the angle in f32, which loses too much on the large ones of
/// position embeddings. This does it in f64, by multiples of pi.
template <typename OpT>
static LogicalResult expandWave(OpT op, PatternRewriter &rewriter) {
  if (!op.getType().isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto number = [&](double value) {
    return ConstantOp::create(b, b.getF64FloatAttr(value));
  };
  auto fma = [&](Value x, Value y, Value z) {
    return math::FmaOp::create(b, x, y, z);
  };
  constexpr double pi = llvm::numbers::pi, restOfPi = 1.2246467991473532e-16;
  constexpr double phase = std::is_same_v<OpT, math::CosOp> ? 0.5 : 0;

  Value x = ExtFOp::create(b, b.getF64Type(), op.getOperand());
  Value turns =
      math::RoundEvenOp::create(b, fma(x, number(1 / pi), number(phase)));
  Value taken = SubFOp::create(b, turns, number(phase));
  Value rest = fma(taken, number(-restOfPi), fma(taken, number(-pi), x));
  // Beyond 2^53 the count of turns is not exact, and the result is arbitrary.
  rest = MinimumFOp::create(b, MaximumFOp::create(b, rest, number(-pi / 2)),
                            number(pi / 2));

  Value square = MulFOp::create(b, rest, rest), series = number(1);
  for (int power = 13; power > 1; power -= 2)
    series =
        fma(MulFOp::create(b, square, number(-1.0 / (power * (power - 1)))),
            series, number(1));
  Value pairs = math::FloorOp::create(b, MulFOp::create(b, turns, number(0.5)));
  Value sign = fma(fma(pairs, number(-2), turns), number(-2), number(1));
  rewriter.replaceOpWithNewOp<TruncFOp>(
      op, op.getType(),
      MulFOp::create(b, MulFOp::create(b, rest, series), sign));
  return success();
}

namespace {
/// Logarithms and powers of floats, computed in f64. Rounded to f32, a result
/// such as 2^15 or log2(8) is then exact, which matters once it is cast or
/// floored. Unlike calls of libm, all of this vectorizes.
class WideMath : public ImplicitLocOpBuilder {
public:
  WideMath(Operation *op, OpBuilder &builder)
      : ImplicitLocOpBuilder(op->getLoc(), builder) {}

  Value number(double value) {
    return ConstantOp::create(*this, getF64FloatAttr(value));
  }
  Value widen(Value x) { return ExtFOp::create(*this, getF64Type(), x); }
  Value narrow(Value x) { return TruncFOp::create(*this, getF32Type(), x); }
  Value mul(Value x, Value y) { return MulFOp::create(*this, x, y); }
  Value choose(CmpFPredicate test, Value lhs, Value rhs, Value yes, Value no) {
    return SelectOp::create(*this, CmpFOp::create(*this, test, lhs, rhs), yes,
                            no);
  }

  /// `x` is a widened f32, so it is no subnormal number.
  Value log2(Value x);
  Value exp2(Value x);

private:
  Value integer(int64_t value) {
    return ConstantIntOp::create(*this, value, 64);
  }
  Value add(Value x, Value y) { return AddFOp::create(*this, x, y); }
  Value sub(Value x, Value y) { return SubFOp::create(*this, x, y); }
  Value toBits(Value x) { return BitcastOp::create(*this, getI64Type(), x); }
  Value fromBits(Value x) { return BitcastOp::create(*this, getF64Type(), x); }

  static constexpr int64_t fractionBits = 52, exponentBias = 1023;
  /// A sum with this has a whole number in its low bits.
  static constexpr double rounder = 0x1p52;
};
} // namespace

Value WideMath::log2(Value x) {
  // x = 2^exponent * m, where m lies within a factor of sqrt(2) of 1.
  Value biased =
      ShRUIOp::create(*this, toBits(mul(x, number(llvm::numbers::sqrt2))),
                      integer(fractionBits));
  Value exponent =
      sub(fromBits(OrIOp::create(*this, biased, toBits(number(rounder)))),
          number(rounder + exponentBias));
  Value m = DivFOp::create(
      *this, x, fromBits(ShLIOp::create(*this, biased, integer(fractionBits))));
  // log(m) = 2 * atanh(t)
  Value t = DivFOp::create(*this, sub(m, number(1)), add(m, number(1)));
  Value square = mul(t, t), series = number(0);
  for (int power = 15; power > 0; power -= 2)
    series = add(mul(series, square), number(2 * llvm::numbers::log2e / power));

  Value result = add(exponent, mul(series, t));
  result = choose(CmpFPredicate::OEQ, x, number(INFINITY), x, result);
  result = choose(CmpFPredicate::OEQ, x, number(0), number(-INFINITY), result);
  return choose(CmpFPredicate::ULT, x, number(0), number(NAN), result);
}

Value WideMath::exp2(Value x) {
  // Beyond this, an f32 is 0 or infinite.
  constexpr double limit = 200;
  x = MinimumFOp::create(*this, MaximumFOp::create(*this, x, number(-limit)),
                         number(limit));
  Value shifted = add(x, number(rounder + exponentBias));
  Value rest = mul(sub(x, sub(shifted, number(rounder + exponentBias))),
                   number(llvm::numbers::ln2));
  Value series = number(1);
  for (int power = 10; power > 0; --power)
    series = add(mul(mul(series, rest), number(1.0 / power)), number(1));
  return mul(series, fromBits(ShLIOp::create(*this, toBits(shifted),
                                             integer(fractionBits))));
}

template <typename OpT>
static LogicalResult expandLogarithm(OpT op, PatternRewriter &rewriter) {
  if (!op.getType().isF32())
    return failure();
  WideMath b(op, rewriter);
  double factor = std::is_same_v<OpT, math::LogOp> ? llvm::numbers::ln2 : 1;
  Value bits = b.log2(b.widen(op.getOperand()));
  rewriter.replaceOp(op, b.narrow(b.mul(bits, b.number(factor))));
  return success();
}

static LogicalResult expandPower(math::PowFOp op, PatternRewriter &rewriter) {
  if (!op.getType().isF32())
    return failure();
  WideMath b(op, rewriter);
  constexpr CmpFPredicate equal = CmpFPredicate::OEQ;
  Value x = b.widen(op.getLhs()), y = b.widen(op.getRhs());
  Value size = math::AbsFOp::create(b, x), one = b.number(1);
  Value power = b.exp2(b.mul(y, b.log2(size)));
  power = b.choose(equal, size, one, one, power);

  // Only an odd power keeps the sign, and only a whole one takes a negative
  // number other than infinity.
  Value half = b.mul(y, b.number(0.5));
  Value ofWhole = b.choose(equal, math::FloorOp::create(b, half), half, power,
                           math::CopySignOp::create(b, power, x));
  Value ofFraction =
      b.choose(CmpFPredicate::OLT, x, b.number(0), b.number(NAN), power);
  ofFraction = b.choose(equal, size, b.number(INFINITY), power, ofFraction);
  power = b.choose(equal, math::FloorOp::create(b, y), y, ofWhole, ofFraction);
  rewriter.replaceOp(op, b.narrow(b.choose(equal, y, b.number(0), one, power)));
  return success();
}

/// LLVM 22 vectorizes a reduction by `maxnum` or `minnum` wrongly, and can
/// leave out the last elements of a row. A bound that is a constant is no
/// reduction.
template <typename OpT>
static LogicalResult expandExtreme(OpT op, PatternRewriter &rewriter) {
  Value x = op.getLhs(), y = op.getRhs();
  if (y.getDefiningOp<ConstantOp>())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value wins = CmpFOp::create(
      b,
      std::is_same_v<OpT, MaxNumFOp> ? CmpFPredicate::OGT : CmpFPredicate::OLT,
      x, y);
  Value isMissing = CmpFOp::create(b, CmpFPredicate::UNO, y, y);
  rewriter.replaceOpWithNewOp<SelectOp>(op, OrIOp::create(b, wins, isMissing),
                                        x, y);
  return success();
}

LogicalResult qopt::expandMath(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.atan", "math.erf", "math.erfc", "math.exp",
                               "math.expm1", "math.log1p", "math.tanh"},
                              name);
  });
  patterns.add(expandWave<math::SinOp>)
      .add(expandWave<math::CosOp>)
      .add(expandLogarithm<math::LogOp>)
      .add(expandLogarithm<math::Log2Op>)
      .add(expandPower)
      .add(expandExtreme<MaxNumFOp>)
      .add(expandExtreme<MinNumFOp>);
  return applyPatternsGreedily(module, std::move(patterns));
}
