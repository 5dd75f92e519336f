//===- Images.cpp - Resampling, and ops on boxes --------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;

/// The taps come right after the axis, so the dimensions that follow it stay
/// innermost, and vectorize.
static Value lower(Scalars &s, ResampleOp op) {
  int64_t rank = op.getType().getRank(), axis = op.getAxisAttr().getInt();
  Indices result = s.b.getLoops(0, rank + 1);
  Indices taps{result[axis], result[axis + 1]};
  result.erase(result.begin() + axis + 1);
  Value zeros = s.b.createFilled(
      getSizes(op.getType()), s.b.getZeroAttr(op.getType().getElementType()));
  return s.b.createGeneric(
      {op.getStarts(), op.getWeights()}, zeros, {{taps[0]}, taps, result},
      [&](ValueRange x) {
        SmallVector<Value> place = s.getPlace(rank + 1);
        place[axis] =
            s.add(s.convert(x[0], s.b.getIndexType()), place[axis + 1]);
        place.erase(place.begin() + axis + 1);
        Value term = s.mul(x[1], s.load(op.getInput(), place));
        return s.add(x[2],
                     s.select(s.compare(Predicate::eq, x[1], 0), x[1], term));
      });
}

namespace {
struct Box {
  Box(Scalars &s, Value boxes, Value row) {
    for (auto [column, corner] : llvm::enumerate(corners))
      corner = s.load(boxes, {row, s.index(static_cast<int64_t>(column))});
    Value width = s.sub(corners[2], corners[0]);
    area = s.mul(width, s.sub(corners[3], corners[1]));
  }

  std::array<Value, 4> corners;
  Value area;
};
} // namespace

static Value measureOverlap(Scalars &s, const Box &first, const Box &second) {
  auto measure = [&](size_t axis) {
    Value end = s.min(first.corners[axis + 2], second.corners[axis + 2]);
    Value length = s.sub(end, s.max(first.corners[axis], second.corners[axis]));
    return s.max(length, s.number(0, length));
  };
  Value width = measure(0), shared = s.mul(width, measure(1));
  return s.div(shared, s.sub(s.add(first.area, second.area), shared));
}

static Value lower(Scalars &s, NmsOp op) {
  Sizes sizes = getSizes(op.getType());
  Value threshold = arith::ConstantOp::create(s.b, op.getThresholdAttr());
  Value all = s.b.createFilled(sizes, s.b.getI8IntegerAttr(1));
  return s.loop(all, sizes, [&](Value kept, ValueRange i) {
    Box best(s, op.getBoxes(), i[0]);
    Value next = s.add(i[0], s.index(1)), rest = s.sub(s.index(sizes[0]), next);
    Value isKept = s.compare(Predicate::ne, s.load(kept, i), 0);
    Value count = s.select(isKept, rest, s.index(0));
    return s.loop(kept, ValueRange(count), [&](Value last, ValueRange j) {
      Value other = s.add(next, j[0]), before = s.load(last, other);
      Value overlaps = s.compare(
          Predicate::sgt, measureOverlap(s, best, Box(s, op.getBoxes(), other)),
          threshold);
      return s.store(s.select(overlaps, s.number(0, before), before), last,
                     other);
    });
  });
}

namespace {
/// The samples of one bin along one dimension.
struct BinAxis {
  BinAxis(Scalars &s, RoiAlignOp op, ValueRange place, int64_t dim);

  /// The two pixels around a sample, with their weights.
  struct Taps {
    std::array<Value, 2> pixels, weights;
  };
  Taps locate(Scalars &s, Value sample) const;

  Value start, step, count, size;
};
} // namespace

BinAxis::BinAxis(Scalars &s, RoiAlignOp op, ValueRange place, int64_t dim) {
  LinalgBuilder &b = s.b;
  auto toFloat = [&](Value index) {
    return b.convertIndex(index, b.getF32Type());
  };
  auto getCorner = [&](int64_t column) {
    Value given = s.load(op.getBoxes(), {place[0], s.index(column)});
    Value scaled =
        s.mul(given, arith::ConstantOp::create(b, op.getScaleAttr()));
    return s.sub(scaled, b.createFloat(op.getAligned() ? 0.5 : 0));
  };
  // A box has x before y.
  Value first = getCorner(4 - dim), length = s.sub(getCorner(6 - dim), first);
  if (!op.getAligned())
    length = s.max(length, b.createFloat(1));
  Value bin = s.div(length, toFloat(s.index(getSizes(op.getType())[dim])));
  int64_t samples = op.getSamplesAttr().getInt();
  Value grid = samples > 0 ? b.createFloat(static_cast<float>(samples))
                           : math::CeilOp::create(b, bin);
  // NaN and huge boxes must not give a loop without end.
  constexpr double maxSamples = 1 << 16;
  Value isSound =
      s.compare(Predicate::sle, math::AbsFOp::create(b, grid), maxSamples);
  count = s.convert(
      s.convert(s.select(isSound, grid, b.createFloat(1)), b.getI64Type()),
      b.getIndexType());
  start = s.add(first, s.mul(toFloat(place[dim]), bin));
  step = s.div(bin, grid);
  size = toFloat(s.index(getSizes(op.getInput())[dim]));
}

BinAxis::Taps BinAxis::locate(Scalars &s, Value sample) const {
  LinalgBuilder &b = s.b;
  Value zero = b.createFloat(0), one = b.createFloat(1);
  Value offset =
      s.add(b.convertIndex(sample, b.getF32Type()), b.createFloat(0.5));
  Value x = s.add(start, s.mul(offset, step));
  // A sample more than a pixel outside counts as 0.
  Value isNear = s.logicalAnd(s.compare(Predicate::sge, x, -1),
                              s.compare(Predicate::sle, x, size));
  x = s.select(isNear, s.min(s.max(x, zero), s.sub(size, one)), zero);
  Value floor = math::FloorOp::create(b, x), share = s.sub(x, floor);
  Value low = s.convert(floor, b.getI64Type());
  return {{low, s.add(low, s.number(1, low))},
          {s.select(isNear, s.sub(one, share), zero), share}};
}

static Value lower(Scalars &s, RoiAlignOp op) {
  return s.b.createElementwise(op.getType(), {}, [&](ValueRange) {
    SmallVector<Value> place = s.getPlace(4);
    Value image = s.convert(s.load(op.getBoxes(), {place[0], s.index(0)}),
                            s.b.getI64Type());
    BinAxis y(s, op, place, 2), x(s, op, place, 3);
    Value total = s.loop(
        s.b.createFloat(0), ValueRange{y.count, x.count},
        [&](Value sum, ValueRange sample) {
          BinAxis::Taps rows = y.locate(s, sample[0]),
                        columns = x.locate(s, sample[1]);
          for (auto [row, upright] : llvm::zip(rows.pixels, rows.weights)) {
            for (auto [column, across] :
                 llvm::zip(columns.pixels, columns.weights)) {
              Value pixel =
                  s.load(op.getInput(), {image, place[1], row, column});
              sum = s.add(sum, s.mul(s.mul(upright, across), pixel));
            }
          }
          return sum;
        });
    Value count = s.max(s.mul(y.count, x.count), s.index(1));
    return s.div(total, s.b.convertIndex(count, s.b.getF32Type()));
  });
}

Value nn::lowerImageOp(LinalgBuilder &b, Operation *op) {
  Scalars s(b);
  return TypeSwitch<Operation *, Value>(op)
      .Case<NmsOp, ResampleOp, RoiAlignOp>(
          [&](auto op) { return lower(s, op); })
      .Default(Value());
}
