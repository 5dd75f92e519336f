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

/// All ones if the i32 `x` is negative, else 0.
static Value spreadSign(Scalars &s, Value x) {
  return arith::ShRSIOp::create(s.b, x, s.number(31, x));
}

/// On x86, a maximum of floats that passes NaN on takes seven instructions.
/// This takes that of integers which order as the floats do, with NaN at the
/// end that wins. A select would keep LLVM from seeing a reduction.
static Value findExtremeOfFloats(Scalars &s, Value input,
                                 ArrayRef<int64_t> axes, bool greatest) {
  LinalgBuilder &b = s.b;
  constexpr int32_t infinity = 0x7f800000;
  auto dropSign = [&](Value x) {
    return s.logicalAnd(x, s.number(INT32_MAX, x));
  };
  Value keys = b.createReduction(
      input, axes, b.getI32IntegerAttr(greatest ? ~infinity : infinity),
      [&](ValueRange x) {
        Value bits = arith::BitcastOp::create(b, b.getI32Type(), x[0]),
              size = dropSign(bits);
        Value sign =
            greatest
                ? s.logicalAnd(bits, s.sub(size, s.number(infinity + 1, size)))
                : s.logicalOr(bits, s.sub(s.number(infinity, size), size));
        Value key = arith::XOrIOp::create(b, size, spreadSign(s, sign));
        return greatest ? s.max(key, x[1]) : s.min(key, x[1]);
      });
  return b.createElementwise(
      getTensorType(getSizes(keys), b.getF32Type()), keys, [&](ValueRange x) {
        return arith::BitcastOp::create(
            b, b.getF32Type(),
            arith::XOrIOp::create(b, x[0], dropSign(spreadSign(s, x[0]))));
      });
}

static Value findExtreme(Scalars &s, Value input, ArrayRef<int64_t> axes,
                         bool greatest) {
  using Kind = arith::AtomicRMWKind;
  Type type = getElementTypeOrSelf(input);
  if (type.isF32())
    return findExtremeOfFloats(s, input, axes, greatest);
  Kind kind = greatest ? Kind::maxs : Kind::mins;
  return reduce(s, input, axes,
                arith::getIdentityValueAttr(kind, type, s.b, s.b.getLoc()),
                greatest ? &Scalars::max : &Scalars::min);
}

/// The least place that holds the extreme, which is NaN if any element is.
static Value findPlace(Scalars &s, Value input, int64_t axis, bool greatest) {
  Value extreme = findExtreme(s, input, axis, greatest);
  // A vector holds as many places of 32 bits as it does floats.
  int64_t length = getSizes(input)[axis].getDim();
  unsigned width = ShapedType::isStatic(length) && length <= 1 << 30 ? 32 : 64;
  IntegerAttr none = s.b.getIntegerAttr(s.b.getIntegerType(width),
                                        APInt::getSignedMaxValue(width));
  Value places =
      s.b.createReduction({input, extreme}, axis, none, [&](ValueRange x) {
        Value differs = s.logicalAnd(s.compare(Predicate::ne, x[0], x[1]),
                                     s.compare(Predicate::eq, x[0], x[0]));
        Value here = s.convert(s.getPlace(axis + 1).back(), none.getType());
        // As above, this does without a select.
        return s.min(x[2],
                     s.add(here, arith::ShLIOp::create(
                                     s.b, s.convert(differs, none.getType()),
                                     s.number(width - 2, here))));
      });
  if (width == 64)
    return places;
  Type i64 = s.b.getI64Type();
  return s.b.createElementwise(
      getTensorType(getSizes(places), i64), places,
      [&](ValueRange x) { return s.convert(x[0], i64); });
}

static Value scan(Scalars &s, Value input, int64_t axis, int identity,
                  Combine combine) {
  LinalgBuilder &b = s.b;
  Type element = getElementTypeOrSelf(input);
  Type carried = element.isF32() ? b.getF64Type() : element;
  Value start =
      s.convert(arith::ConstantIntOp::create(b, identity, 64), carried);
  Sizes rows = reduceSizes(getSizes(input), axis, /*keepDims=*/true);
  // Each step of a row waits for the one before, so two rows take turns.
  auto even = llvm::find_if(llvm::reverse(rows), [](Size size) {
    return size.isStatic() && size.getDim() % 2 == 0;
  });
  int64_t count = even == rows.rend() ? 1 : 2,
          paired = count == 1 ? axis : rows.rend() - even - 1;
  rows[paired] = rows[paired].getDim() / count;
  auto step = [&](ValueRange row, ValueRange last, Value i) {
    SmallVector<Value> next(last);
    for (int64_t turn = 0; turn < count; ++turn) {
      Value own = s.add(s.mul(row[paired], s.index(count)), s.index(turn));
      SmallVector<Value> place = at(at(row, paired, own), axis, i);
      Value &total = next[1 + turn];
      total = (s.*combine)(total, s.convert(s.load(input, place), carried));
      next[0] = s.store(s.convert(total, element), next[0], place);
    }
    return next;
  };
  return s.loop(b.createEmpty(cast<RankedTensorType>(input.getType())), rows,
                [&](Value tensor, ValueRange row) {
                  SmallVector<Value> first(1 + count, start);
                  first[0] = tensor;
                  return s
                      .iterate(first, s.index(getSizes(input)[axis]),
                               [&](ValueRange last, Value i) {
                                 return step(row, last, i);
                               })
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
