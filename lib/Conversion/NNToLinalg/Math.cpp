//===- Math.cpp - Elementwise primitives ----------------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;

static Value sign(Scalars &s, Value x) {
  return s.select(s.compare(Predicate::slt, x, 0), s.number(-1, x),
                  s.convert(s.compare(Predicate::sgt, x, 0), x.getType()));
}

/// Adding a power of two rounds away the bits below its last one, and doubles
/// have room for that sum. A conversion would need a library on old processors.
static Value roundToHalf(Scalars &s, Value x, bool isBFloat) {
  LinalgBuilder &b = s.b;
  const llvm::fltSemantics &half =
      isBFloat ? APFloat::BFloat() : APFloat::IEEEhalf();
  Value size = math::AbsFOp::create(b, s.convert(x, b.getF64Type()));
  auto number = [&](double value) { return s.number(value, size); };
  Value normal = s.max(
      size, number(APFloat::getSmallestNormalized(half).convertToDouble()));
  Value exponent = arith::AndIOp::create(
      b, arith::BitcastOp::create(b, b.getI64Type(), normal),
      arith::ConstantIntOp::create(b, int64_t{0x7ff} << 52, 64));
  int droppedBits = 53 - static_cast<int>(APFloat::semanticsPrecision(half));
  Value shift = s.mul(arith::BitcastOp::create(b, b.getF64Type(), exponent),
                      number(std::ldexp(1, droppedBits)));
  Value rounded = s.sub(s.add(size, shift), shift);
  Value overflows =
      s.logicalOr(s.compare(Predicate::sgt, rounded,
                            APFloat::getLargest(half).convertToDouble()),
                  s.compare(Predicate::eq, size, INFINITY));
  return math::CopySignOp::create(
      b, s.convert(s.select(overflows, number(INFINITY), rounded), x.getType()),
      x);
}

namespace {
struct Division {
  Value quotient, remainder;
};
} // namespace

static Division divide(Scalars &s, Value x, Value y, bool floors) {
  Value byZero = s.compare(Predicate::eq, y, 0), quotient, rest;
  if (isa<FloatType>(x.getType())) {
    rest = s.rem(x, y);
    if (!floors)
      return {math::TruncOp::create(s.b, s.div(x, y)), rest};
    // As in PyTorch, this agrees with the remainder where `x / y` rounds up.
    quotient =
        s.select(byZero, s.div(x, y),
                 math::RoundEvenOp::create(s.b, s.div(s.sub(x, rest), y)));
  } else {
    // The processor traps on a division by 0, and on the least integer over -1.
    Value negates = s.compare(Predicate::eq, y, -1);
    Value safe = s.select(s.logicalOr(negates, byZero), s.number(1, y), y);
    rest = s.rem(x, safe);
    quotient = s.select(negates, s.sub(s.number(0, x), x), s.div(x, safe));
    if (!floors)
      return {quotient, rest};
  }
  Value signsDiffer =
      s.compare(Predicate::ne, s.compare(Predicate::slt, rest, 0),
                s.compare(Predicate::slt, y, 0));
  Value borrows = s.logicalAnd(signsDiffer, s.compare(Predicate::ne, rest, 0));
  return {s.select(borrows, s.sub(quotient, s.number(1, x)), quotient),
          s.select(borrows, s.add(rest, y), rest)};
}

/// Squares and multiplies. The bits of a negative exponent give the right power
/// of 1 and -1, and that of any other number is truncated to 0.
static Value raiseInteger(Scalars &s, Value base, Value exponent) {
  Value one = s.number(1, base);
  auto step = [&](ValueRange last, Value) -> SmallVector<Value> {
    Value isOdd = s.compare(Predicate::ne, s.logicalAnd(last[2], one), 0);
    return {s.select(isOdd, s.mul(last[0], last[1]), last[0]),
            s.mul(last[1], last[1]), arith::ShRUIOp::create(s.b, last[2], one)};
  };
  Value bits = s.sub(s.number(base.getType().getIntOrFloatBitWidth(), base),
                     math::CountLeadingZerosOp::create(s.b, exponent));
  Value power = s.iterate({one, base, exponent},
                          s.convert(bits, s.b.getIndexType()), step)[0];
  Value isUnit = s.logicalOr(s.compare(Predicate::eq, base, 1),
                             s.compare(Predicate::eq, base, -1));
  return s.select(s.logicalOr(isUnit, s.compare(Predicate::sge, exponent, 0)),
                  power, s.number(0, base));
}

static Value shift(Scalars &s, Value x, Value count, bool isLeft) {
  Value most = s.number(x.getType().getIntOrFloatBitWidth() - 1, x);
  Value fits = s.compare(Predicate::ule, count, most);
  count = s.select(fits, count, most);
  if (isLeft)
    return s.select(fits, arith::ShLIOp::create(s.b, x, count), s.number(0, x));
  return arith::ShRSIOp::create(s.b, x, count);
}

template <typename OpT>
static Value create(Scalars &s, ValueRange x) {
  return OpT::create(s.b, x.front().getType(), x);
}

/// An element of the result from the elements `x`, in any type that converts.
static Value compute(Scalars &s, Operation *op, ValueRange x) {
  auto compare = [&](Predicate predicate) {
    return s.compare(predicate, x[0], x[1]);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AcosOp) { return create<math::AcosOp>(s, x); })
      .Case([&](AcoshOp) { return create<math::AcoshOp>(s, x); })
      .Case([&](AsinOp) { return create<math::AsinOp>(s, x); })
      .Case([&](AsinhOp) { return create<math::AsinhOp>(s, x); })
      .Case([&](AtanOp) { return create<math::AtanOp>(s, x); })
      .Case([&](AtanhOp) { return create<math::AtanhOp>(s, x); })
      .Case([&](CeilOp) { return create<math::CeilOp>(s, x); })
      .Case([&](CosOp) { return create<math::CosOp>(s, x); })
      .Case([&](CoshOp) { return create<math::CoshOp>(s, x); })
      .Case([&](ErfOp) { return create<math::ErfOp>(s, x); })
      .Case([&](ErfcOp) { return create<math::ErfcOp>(s, x); })
      .Case([&](ExpOp) { return create<math::ExpOp>(s, x); })
      .Case([&](Exp2Op) { return create<math::Exp2Op>(s, x); })
      .Case([&](Expm1Op) { return create<math::ExpM1Op>(s, x); })
      .Case([&](FloorOp) { return create<math::FloorOp>(s, x); })
      .Case([&](LogOp) { return create<math::LogOp>(s, x); })
      .Case([&](Log10Op) { return create<math::Log10Op>(s, x); })
      .Case([&](Log1pOp) { return create<math::Log1pOp>(s, x); })
      .Case([&](Log2Op) { return create<math::Log2Op>(s, x); })
      .Case([&](RoundOp) { return create<math::RoundEvenOp>(s, x); })
      .Case([&](SinOp) { return create<math::SinOp>(s, x); })
      .Case([&](SinhOp) { return create<math::SinhOp>(s, x); })
      .Case([&](SqrtOp) { return create<math::SqrtOp>(s, x); })
      .Case([&](TanOp) { return create<math::TanOp>(s, x); })
      .Case([&](TruncOp) { return create<math::TruncOp>(s, x); })
      .Case([&](Atan2Op) { return create<math::Atan2Op>(s, x); })
      .Case([&](PowOp) {
        return x[0].getType().isF32() ? create<math::PowFOp>(s, x)
                                      : raiseInteger(s, x[0], x[1]);
      })
      .Case<ShiftLeftOp, ShiftRightOp>(
          [&](auto) { return shift(s, x[0], x[1], isa<ShiftLeftOp>(op)); })
      .Case([&](AndOp) { return create<arith::AndIOp>(s, x); })
      .Case([&](OrOp) { return create<arith::OrIOp>(s, x); })
      .Case([&](XorOp) { return create<arith::XOrIOp>(s, x); })
      .Case([&](EqOp) { return compare(Predicate::eq); })
      .Case([&](NeOp) { return compare(Predicate::ne); })
      .Case([&](LtOp) { return compare(Predicate::slt); })
      .Case([&](LeOp) { return compare(Predicate::sle); })
      .Case([&](GtOp) { return compare(Predicate::sgt); })
      .Case([&](GeOp) { return compare(Predicate::sge); })
      .Case([&](ReciprocalOp) { return s.div(s.number(1, x[0]), x[0]); })
      .Case([&](SignOp) { return sign(s, x[0]); })
      .Case([&](RoundToHalfOp op) {
        return roundToHalf(s, x[0], op.getBfloat());
      })
      .Case([&](QuotientOp op) {
        return divide(s, x[0], x[1], op.getFloor()).quotient;
      })
      .Case([&](RemainderOp op) {
        return divide(s, x[0], x[1], op.getFloor()).remainder;
      })
      .Case([&](WhereOp) {
        return s.select(s.compare(Predicate::ne, x[0], 0), x[1], x[2]);
      })
      .Case([&](ConvertOp op) {
        if (op.getBoolean())
          return s.compare(Predicate::ne, x[0], 0);
        return op.getIsUnsigned()
                   ? convertScalarToDtype(s.b, s.b.getLoc(), x[0],
                                          op.getType().getElementType(),
                                          /*isUnsignedCast=*/true)
                   : x[0];
      })
      .Case([&](FillOp op) { return op.getValue(); })
      .Case([&](IotaOp op) {
        Value place = s.b.createOrFold<arith::IndexCastOp>(
            s.b.getI64Type(), linalg::IndexOp::create(s.b, op.getAxis()));
        Value steps =
            s.mul(s.convert(place, op.getStep().getType()), op.getStep());
        return s.add(steps, op.getStart());
      })
      .DefaultUnreachable("every elementwise primitive has a formula");
}

Value nn::lowerMath(LinalgBuilder &b, Operation *op) {
  if (!has<Pointwise>(op))
    return nullptr;
  Scalars s(b);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  auto tensors = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return isa<TensorType>(operand.getType());
  });
  return b.createElementwise(type, tensors, [&](ValueRange x) {
    return s.convert(compute(s, op, x.drop_back()), type.getElementType());
  });
}
