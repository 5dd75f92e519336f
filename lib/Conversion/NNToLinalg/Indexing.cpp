//===- Indexing.cpp - Reading and writing at computed places --------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;
using Place = SmallVector<Value>;

/// The element of `tensor` that broadcasts to `place`. Along a dimension of
/// size 1, the nearest element is the only one.
static Value loadBroadcast(Scalars &s, Value tensor, ValueRange place) {
  size_t rank = getShape(tensor).size(), shared = std::min(rank, place.size());
  Place own(rank - shared, s.index(0));
  llvm::append_range(own, place.take_back(shared));
  return s.load(tensor, own);
}

/// Where in the input the indexed element at `place` lies.
template <typename OpT>
static Place locate(Scalars &s, OpT op, ValueRange place) {
  IndexedElements elements(op.getInput(), op.getIndices(), op.getAxes());
  ValueRange block =
      place.slice(elements.firstOfIndices, elements.rankOfIndices);
  Place source(place.take_front(elements.firstOfIndices));
  llvm::append_range(source, place.drop_front(elements.firstOfIndices +
                                              elements.rankOfIndices));
  for (auto [axis, indices] : llvm::zip(op.getAxes(), op.getIndices())) {
    Value index =
        s.convert(loadBroadcast(s, indices, block), s.b.getIndexType());
    Value fromEnd = s.add(index, s.index(getSizes(op.getInput())[axis]));
    source.insert(
        source.begin() + axis,
        s.select(s.compare(Predicate::slt, index, 0), fromEnd, index));
  }
  return source;
}

//===----------------------------------------------------------------------===//
// For a place in the result, the place in the input
//===----------------------------------------------------------------------===//

static Place findSource(Scalars &s, IndexOp op, const Place &place) {
  return locate(s, op, place);
}

static Place findSource(Scalars &s, GatherOp op, Place place) {
  place[op.getAxis()] = s.load(op.getIndices(), place);
  return place;
}

static Place findSource(Scalars &s, ReverseOp op, Place place) {
  for (int64_t axis : op.getAxes())
    place[axis] =
        s.sub(s.index(getSizes(op.getInput())[axis] - 1), place[axis]);
  return place;
}

static Place findSource(Scalars &s, TileOp op, Place place) {
  for (auto [i, from, to] :
       llvm::zip(place, getSizes(op.getInput()), getSizes(op.getType())))
    if (from != to)
      i = arith::RemUIOp::create(s.b, i, s.max(s.index(from), s.index(1)));
  return place;
}

static Place findSource(Scalars &s, UnfoldOp op, Place place) {
  Value within = place.pop_back_val(), &window = place[op.getAxis()];
  window = s.add(s.mul(window, s.index(op.getStrideAttr().getInt())), within);
  return place;
}

static Place findSource(Scalars &s, DynamicSliceOp op, Place place) {
  for (auto [i, offset, stride] :
       llvm::zip(place, op.getOffsets(), op.getStrides()))
    i = s.add(s.mul(i, stride), s.max(offset, s.index(0)));
  return place;
}

/// A place outside the input already stands for the nearest one.
static Place findSource(Scalars &s, PadReplicateOp op, Place place) {
  for (auto [i, before] : llvm::zip(place, op.getPadBegin()))
    i = s.sub(i, before);
  return place;
}

static Place findSource(Scalars &s, PadReflectOp op, Place place) {
  for (auto [i, before, size] :
       llvm::zip(place, op.getPadBegin(), getSizes(op.getInput()))) {
    i = math::AbsIOp::create(s.b, s.sub(i, before));
    i = s.min(i, s.sub(s.index(size * 2 - 2), i));
  }
  return place;
}

/// Negative padding crops first, and what is left wraps around.
static Place findSource(Scalars &s, PadCircularOp op, Place place) {
  for (auto [i, before, from, to] :
       llvm::zip(place, op.getPadBegin(), getSizes(op.getInput()),
                 getSizes(op.getType()))) {
    Value first = s.max(s.sub(s.index(0), before), s.index(0));
    Value end = s.min(s.sub(s.index(to), before), s.index(from));
    Value length = s.max(s.sub(end, first), s.index(1));
    Value shifted = s.add(s.sub(s.sub(i, before), first), length);
    i = s.add(first, s.rem(shifted, length));
  }
  return place;
}

template <typename OpT>
static Value gather(Scalars &s, OpT op) {
  return s.b.createElementwise(op.getType(), {}, [&](ValueRange) {
    Place place = s.getPlace(op.getType().getRank());
    return s.load(op.getInput(), findSource(s, op, place));
  });
}

/// Only the ends of a row need a lookup. The rest is copied in whole vectors.
template <typename OpT>
static Value pad(Scalars &s, OpT op) {
  constexpr int64_t minCopiedRow = 32;
  LinalgBuilder &b = s.b;
  Sizes sizes = getSizes(op.getType());
  if (sizes.empty() || !op.getType().hasStaticShape() ||
      op.getType().getNumElements() == 0)
    return gather(s, op);
  int64_t before = getConstantIntValue(op.getPadBegin().back()).value_or(-1),
          length = getShape(op.getInput()).back(),
          total = sizes.back().getDim();
  if (before < 0 || length < minCopiedRow || before + length > total)
    return gather(s, op);

  Value result = b.createEmpty(op.getType());
  Sizes offsets(sizes.size());
  auto fill = [&](int64_t begin, int64_t end, bool isCopy) {
    if (begin == end)
      return;
    offsets.back() = begin;
    sizes.back() = end - begin;
    auto read = [&](ValueRange) {
      Place place = s.getPlace(op.getType().getRank());
      Value column = place.back();
      place.back() = s.add(column, s.index(begin));
      place = findSource(s, op, place);
      if (isCopy)
        place.back() = column;
      return s.load(op.getInput(), place);
    };
    Value part =
        b.createGeneric({}, b.createSlice(result, getDims(offsets), sizes),
                        {b.getLoops(0, op.getType().getRank())}, read);
    result = b.createInsert(part, result, offsets);
  };
  fill(before, before + length, /*isCopy=*/true);
  fill(0, before, /*isCopy=*/false);
  fill(before + length, total, /*isCopy=*/false);
  return result;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// Touches only the slice, if bufferization can let it work in place.
static Value updateInPlace(Scalars &s, UpdateSliceOp op) {
  return s.loop(
      op.getInput(), getSizes(op.getUpdate()),
      [&](Value tensor, ValueRange place) {
        Place target;
        Value isInside = arith::ConstantOp::create(s.b, s.b.getBoolAttr(true));
        for (auto [i, offset, stride, size] :
             llvm::zip(place, op.getOffsets(), op.getStrides(),
                       getSizes(op.getType()))) {
          target.push_back(s.add(offset, s.mul(i, s.max(stride, s.index(1)))));
          isInside =
              s.logicalAnd(isInside, s.compare(Predicate::ult, target.back(),
                                               s.index(size)));
        }
        return s.store(s.select(isInside, s.load(op.getUpdate(), place),
                                s.load(tensor, target)),
                       tensor, target);
      });
}

static Value lower(Scalars &s, UpdateSliceOp op) {
  // A result with a dynamic size may be empty, and then has no place to write.
  if (op.getType().hasStaticShape() && op.getType().getNumElements() != 0 &&
      op.getInput().getType() == op.getType())
    return updateInPlace(s, op);
  return s.b.createElementwise(op.getType(), op.getInput(), [&](ValueRange x) {
    if (llvm::is_contained(getShape(op.getUpdate()), 0))
      return x[0];
    Place place = s.getPlace(op.getType().getRank());
    Value isInside = arith::ConstantOp::create(s.b, s.b.getBoolAttr(true));
    for (auto [i, offset, stride, size] :
         llvm::zip(place, op.getOffsets(), op.getStrides(),
                   getSizes(op.getUpdate()))) {
      Value distance = s.sub(i, offset), step = s.max(stride, s.index(1));
      i = s.div(distance, step);
      for (Value holds : {s.compare(Predicate::sge, distance, 0),
                          s.compare(Predicate::eq, s.rem(distance, step), 0),
                          s.compare(Predicate::slt, i, s.index(size))})
        isInside = s.logicalAnd(isInside, holds);
    }
    return s.select(isInside, s.load(op.getUpdate(), place), x[0]);
  });
}

/// Loops, unlike a linalg op, touch only the updated elements. Bufferization
/// lets them work in place where that is safe.
template <typename OpT>
static Value write(Scalars &s, OpT op, const Sizes &counts,
                   function_ref<Place(ValueRange)> findTarget) {
  return s.loop(op.getInput(), counts, [&](Value tensor, ValueRange place) {
    Place target = findTarget(place);
    Value update = loadBroadcast(s, op.getUpdates(), place);
    if (op.getAccumulate())
      update = s.add(s.load(tensor, target), update);
    else if (std::optional<StringRef> kind = op.getReduce())
      update = (s.*(kind == "prod"   ? &Scalars::mul
                    : kind == "amax" ? &Scalars::max
                                     : &Scalars::min))(s.load(tensor, target),
                                                       update);
    return s.store(update, tensor, target);
  });
}

static Value lower(Scalars &s, IndexPutOp op) {
  return write(
      s, op,
      IndexedElements(op.getInput(), op.getIndices(), op.getAxes()).sizes,
      [&](ValueRange place) { return locate(s, op, place); });
}

static Value lower(Scalars &s, ScatterOp op) {
  return write(s, op, getSizes(op.getIndices()), [&](ValueRange place) {
    Place target(place);
    target[op.getAxis()] = s.load(op.getIndices(), place);
    return target;
  });
}

Value nn::lowerIndexing(LinalgBuilder &b, Operation *op) {
  Scalars s(b);
  return TypeSwitch<Operation *, Value>(op)
      .Case<IndexPutOp, ScatterOp, UpdateSliceOp>(
          [&](auto op) { return lower(s, op); })
      .Case<PadCircularOp, PadReflectOp, PadReplicateOp>(
          [&](auto op) { return pad(s, op); })
      .Case<DynamicSliceOp, GatherOp, IndexOp, ReverseOp, TileOp, UnfoldOp>(
          [&](auto op) { return gather(s, op); })
      .Default(Value());
}
