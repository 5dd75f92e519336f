//===- Elementwise.cpp - Summaries and arithmetic -------------------------===//

#include "Lowerings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static Value selectIfNaN(LinalgBuilder &b, Value tested, Value yes, Value no) {
  return arith::SelectOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, tested, tested),
      yes, no);
}

Value nn::replaceNaN(LinalgBuilder &b, Operation *op, Value element) {
  std::optional<float> number = getNaNAs(op);
  return number ? selectIfNaN(b, element, b.createFloat(*number), element)
                : element;
}

namespace {
/// Builds the scalar arithmetic of each op, on the elements `x`.
class Formula {
public:
  Formula(LinalgBuilder &b, ValueRange x) : b(b), x(x) {}

  Value build(AddOp) { return binary<arith::AddFOp, arith::AddIOp>(); }
  Value build(SubOp) { return binary<arith::SubFOp, arith::SubIOp>(); }
  Value build(MulOp) { return binary<arith::MulFOp, arith::MulIOp>(); }
  Value build(MaximumOp op) {
    return skipNaN(op, binary<arith::MaximumFOp, arith::MaxSIOp>());
  }
  Value build(MinimumOp op) {
    return skipNaN(op, binary<arith::MinimumFOp, arith::MinSIOp>());
  }
  Value build(DivOp) { return div(x[0], x[1]); }
  Value build(AbsOp) { return math::AbsFOp::create(b, x[0]); }
  Value build(NegOp) { return arith::NegFOp::create(b, x[0]); }
  Value build(ExpandOp) { return x[0]; }
  Value build(RsqrtOp) { return math::RsqrtOp::create(b, x[0]); }
  Value build(TanhOp) { return math::TanhOp::create(b, x[0]); }
  Value build(SigmoidOp) { return sigmoid(x[0]); }
  Value build(SiluOp) { return mul(x[0], sigmoid(x[0])); }
  Value build(HardsigmoidOp) { return hardsigmoid(); }
  Value build(HardswishOp) { return mul(x[0], hardsigmoid()); }

  Value build(ClampOpInterface op) {
    auto [min, max] = op.getBounds();
    return clamp(replaceNaN(b, op, x[0]), min, max);
  }

  Value build(LeakyReluOp op) {
    return unlessPositive(mul(x[0], number(op.getSlopeAttr())));
  }

  Value build(EluOp op) {
    return unlessPositive(
        mul(math::ExpM1Op::create(b, x[0]), number(op.getAlphaAttr())));
  }

  Value build(GeluOp op) {
    if (op.getApproximate()) {
      Value factor = add(mul(mul(x[0], x[0]), number(GeluOp::cubic)),
                         number(GeluOp::linear));
      return mul(x[0], sigmoid(mul(x[0], factor)));
    }
    Value erf =
        math::ErfOp::create(b, mul(x[0], number(llvm::numbers::inv_sqrt2f)));
    return mul(mul(x[0], number(0.5)), add(erf, number(1)));
  }

  Value build(BatchNormOp op) {
    Value mean = x[1], variance = x[2], weight = x[3], bias = x[4];
    Value deviation =
        math::SqrtOp::create(b, add(variance, number(op.getEpsilonAttr())));
    Value factor = div(weight, deviation);
    return add(mul(arith::SubFOp::create(b, x[0], mean), factor), bias);
  }

private:
  template <typename FloatOp, typename IntegerOp>
  Value binary() {
    if (x[0].getType().isF32())
      return FloatOp::create(b, x[0], x[1]);
    return IntegerOp::create(b, x[0], x[1]);
  }

  Value skipNaN(Operation *op, Value result) {
    if (result.getType().isF32())
      for (int64_t operand : getOperandsThatSkipNaN(op))
        result = selectIfNaN(b, x[operand], x[1 - operand], result);
    return result;
  }

  Value number(float value) { return b.createFloat(value); }
  Value number(FloatAttr value) { return arith::ConstantOp::create(b, value); }
  Value add(Value lhs, Value rhs) { return arith::AddFOp::create(b, lhs, rhs); }
  Value mul(Value lhs, Value rhs) { return arith::MulFOp::create(b, lhs, rhs); }
  Value div(Value lhs, Value rhs) { return arith::DivFOp::create(b, lhs, rhs); }

  Value clamp(Value value, float min, float max) {
    if (min != -INFINITY)
      value = arith::MaximumFOp::create(b, value, number(min));
    if (max != INFINITY)
      value = arith::MinimumFOp::create(b, value, number(max));
    return value;
  }

  Value sigmoid(Value value) {
    Value one = number(1);
    return div(
        one, add(math::ExpOp::create(b, arith::NegFOp::create(b, value)), one));
  }

  Value hardsigmoid() {
    Value clamped = clamp(add(x[0], number(3)), 0, 6);
    return div(clamped, number(6));
  }

  Value unlessPositive(Value otherwise) {
    Value isPositive =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, x[0], number(0));
    return arith::SelectOp::create(b, isPositive, x[0], otherwise);
  }

  LinalgBuilder &b;
  ValueRange x;
};
} // namespace

static Value lowerBatchNorm(LinalgBuilder &b, BatchNormOp op) {
  SmallVector<Indices> indices(6, b.getLoops(1, 2));
  indices.front() = indices.back() = b.getLoops(0, op.getType().getRank());
  return b.createGeneric(op.getOperands(), b.createEmpty(op.getType()), indices,
                         [&](ValueRange x) { return Formula(b, x).build(op); });
}

Value nn::lowerElementwise(LinalgBuilder &b, Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](BatchNormOp norm) { return lowerBatchNorm(b, norm); })
      .Case<AbsOp, AddOp, ClampOpInterface, DivOp, EluOp, ExpandOp, GeluOp,
            HardsigmoidOp, HardswishOp, LeakyReluOp, MaximumOp, MinimumOp,
            MulOp, NegOp, RsqrtOp, SigmoidOp, SiluOp, SubOp, TanhOp>(
          [&](auto typed) {
            return b.createElementwise(
                type, op->getOperands(),
                [&](ValueRange x) { return Formula(b, x).build(typed); });
          })
      .Default(Value());
}
