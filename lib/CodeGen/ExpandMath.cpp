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

static LogicalResult expandPower(math::PowFOp op, PatternRewriter &rewriter) {
  if (!op.getType().isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto number = [&](float value) {
    return ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  auto choose = [&](CmpFPredicate test, Value lhs, Value rhs, Value yes,
                    Value no) -> Value {
    return SelectOp::create(b, CmpFOp::create(b, test, lhs, rhs), yes, no);
  };
  Value x = op.getLhs(), y = op.getRhs(), zero = number(0), one = number(1);
  Value size = math::AbsFOp::create(b, x);
  Value power = math::ExpOp::create(
      b, MulFOp::create(b, y, math::LogOp::create(b, size)));
  power = choose(CmpFPredicate::OEQ, size, one, one, power);

  Value half = MulFOp::create(b, y, number(0.5));
  Value ofNegative = choose(CmpFPredicate::OEQ, math::FloorOp::create(b, half),
                            half, power, NegFOp::create(b, power));
  ofNegative = choose(CmpFPredicate::OEQ, math::FloorOp::create(b, y), y,
                      ofNegative, number(NAN));
  power = choose(CmpFPredicate::OLT, x, zero, ofNegative, power);
  rewriter.replaceOp(op, choose(CmpFPredicate::OEQ, y, zero, one, power));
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
                               "math.expm1", "math.log", "math.log1p",
                               "math.log2", "math.tanh"},
                              name);
  });
  patterns.add(expandWave<math::SinOp>)
      .add(expandWave<math::CosOp>)
      .add(expandPower)
      .add(expandExtreme<MaxNumFOp>)
      .add(expandExtreme<MinNumFOp>);
  return applyPatternsGreedily(module, std::move(patterns));
}
