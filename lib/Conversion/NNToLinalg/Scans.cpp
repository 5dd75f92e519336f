//===- Scans.cpp - Extremes and scans -------------------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;
using Combine = Value (Scalars::*)(Value, Value);

static Value reduce(Scalars &s, Value input, ArrayRef<int64_t> axes,
                    TypedAttr identity, Combine combine) {
  return s.b.createReduction(input, axes, identity, [&](ValueRange x) {
    return (s.*combine)(x[0], x[1]);
  });
}

static Value findExtreme(Scalars &s, Value input, ArrayRef<int64_t> axes,
                         bool greatest) {
  using Kind = arith::AtomicRMWKind;
  Type type = getElementTypeOrSelf(input);
  Kind kind = type.isF32() ? (greatest ? Kind::maximumf : Kind::minimumf)
                           : (greatest ? Kind::maxs : Kind::mins);
  return reduce(s, input, axes,
                arith::getIdentityValueAttr(kind, type, s.b, s.b.getLoc()),
                greatest ? &Scalars::max : &Scalars::min);
}

/// The least place that holds the extreme, which is NaN if any element is.
static Value findPlace(Scalars &s, Value input, int64_t axis, bool greatest) {
  Value extreme = findExtreme(s, input, axis, greatest);
  IntegerAttr none = s.b.getI64IntegerAttr(INT64_MAX);
  return s.b.createReduction({input, extreme}, axis, none, [&](ValueRange x) {
    Value matches =
        s.logicalOr(s.compare(Predicate::eq, x[0], x[1]), s.isNaN(x[0]));
    Value here = s.convert(s.getPlace(axis + 1).back(), none.getType());
    return s.min(x[2],
                 s.select(matches, here, arith::ConstantOp::create(s.b, none)));
  });
}

static Value scan(Scalars &s, Value input, int64_t axis, int identity,
                  Combine combine) {
  LinalgBuilder &b = s.b;
  Type element = getElementTypeOrSelf(input);
  Type carried = element.isF32() ? b.getF64Type() : element;
  Value start =
      s.convert(arith::ConstantIntOp::create(b, identity, 64), carried);
  Sizes rows = reduceSizes(getSizes(input), axis, /*keepDims=*/true);
  return s.loop(input, rows, [&](Value tensor, ValueRange row) {
    auto step = [&](ValueRange last, Value i) -> SmallVector<Value> {
      SmallVector<Value> place = at(row, axis, i);
      Value total =
          (s.*combine)(last[1], s.convert(s.load(last[0], place), carried));
      return {s.store(s.convert(total, element), last[0], place), total};
    };
    return s.iterate({tensor, start}, s.index(getSizes(input)[axis]), step)
        .front();
  });
}

Value nn::lowerScan(LinalgBuilder &b, Operation *op) {
  Scalars s(b);
  Type element = getElementTypeOrSelf(op->getResult(0));
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AllOp op) {
        return reduce(s, op.getInput(), op.getAxes(), b.getOneAttr(element),
                      &Scalars::logicalAnd);
      })
      .Case([&](AnyOp op) {
        return reduce(s, op.getInput(), op.getAxes(), b.getZeroAttr(element),
                      &Scalars::logicalOr);
      })
      .Case([&](ProdOp op) {
        return reduce(s, op.getInput(), op.getAxes(), b.getOneAttr(element),
                      &Scalars::mul);
      })
      .Case<AmaxOp, AminOp>([&](auto op) {
        return findExtreme(s, op.getInput(), op.getAxes(), isa<AmaxOp>(op));
      })
      .Case<ArgmaxOp, ArgminOp>([&](auto op) {
        return findPlace(s, op.getInput(), op.getAxis(), isa<ArgmaxOp>(op));
      })
      .Case([&](CumprodOp op) {
        return scan(s, op.getInput(), op.getAxis(), 1, &Scalars::mul);
      })
      .Case([&](CumsumOp op) {
        return scan(s, op.getInput(), op.getAxis(), 0, &Scalars::add);
      })
      .Case([&](ArgsortOp op) { return lowerArgsort(b, op); })
      .Default(Value());
}
