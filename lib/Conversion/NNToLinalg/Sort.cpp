//===- Sort.cpp - Stable sorts --------------------------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;

/// Insertion is the faster up to the first number of results, and up to the
/// second if they are a small share of the row.
static constexpr int64_t maxInserted = 32, maxSelected = 256,
                         minDiscardedOfEach = 16;
static constexpr int64_t digitBits = 8, digits = 1 << digitBits;

/// An insertion sort that keeps only the best `count`. Most elements of a long
/// row then cost one comparison.
static Value sortByInsertion(Scalars &s, ArgsortOp op) {
  int64_t axis = op.getAxisAttr().getInt();
  Value input = op.getInput(), one = s.index(1);
  Size count = getSizes(op.getType())[axis];
  Type i64 = s.b.getI64Type();

  // NaN counts as the greatest.
  auto beats = [&](Value x, Value y) {
    if (!op.getDescending())
      std::swap(x, y);
    return s.logicalOr(
        s.compare(Predicate::sgt, x, y),
        s.logicalAnd(s.isNaN(x), s.compare(Predicate::eq, y, y)));
  };
  auto readEntry = [&](Value sorted, ValueRange row, Value rank) {
    return s.load(input, at(row, axis, s.load(sorted, at(row, axis, rank))));
  };
  // Gives the list and its worst element. The entries before `last` stay.
  auto insert = [&](Value sorted, ValueRange row, Value added,
                    Value last) -> SmallVector<Value> {
    Value x = s.load(input, at(row, axis, added)), rank = s.index(0);
    for (auto step =
             static_cast<int64_t>(llvm::bit_floor<uint64_t>(count.getDim()));
         step > 0; step /= 2) {
      Value further = s.add(rank, s.index(step));
      Value stops =
          s.logicalOr(s.compare(Predicate::sgt, further, last),
                      beats(x, readEntry(sorted, row, s.sub(further, one))));
      rank = s.select(stops, rank, further);
    }
    Value moved = s.sub(last, rank);
    sorted = s.loop(sorted, moved, [&](Value list, ValueRange step) {
      Value here = s.sub(last, step[0]);
      return s.store(s.load(list, at(row, axis, s.sub(here, one))), list,
                     at(row, axis, here));
    });
    sorted = s.store(s.convert(added, i64), sorted, at(row, axis, rank));
    return {sorted, readEntry(sorted, row, last)};
  };

  Value zeros = s.b.createFilled(getSizes(op.getType()), s.b.getZeroAttr(i64));
  Value unset = arith::ConstantOp::create(
      s.b, s.b.getZeroAttr(getElementTypeOrSelf(input)));
  Sizes rows = reduceSizes(getSizes(input), axis, /*keepDims=*/true);
  return s.loop(zeros, rows, [&](Value sorted, ValueRange row) {
    auto offer = [&](ValueRange state, Value added) {
      Value enters =
          s.logicalOr(s.compare(Predicate::slt, added, s.index(count)),
                      beats(s.load(input, at(row, axis, added)), state[1]));
      return s.iterate(state, s.select(enters, one, s.index(0)),
                       [&](ValueRange inner, Value) {
                         return insert(inner[0], row, added,
                                       s.min(added, s.index(count - 1)));
                       });
    };
    return s.iterate({sorted, unset}, s.index(getSizes(input)[axis]), offer)
        .front();
  });
}

/// An i64 whose low bits, read without a sign, order as `x` does.
static Value createKey(Scalars &s, Value x, bool descending) {
  LinalgBuilder &b = s.b;
  unsigned width = x.getType().getIntOrFloatBitWidth();
  auto number = [&](const APInt &bits) -> Value {
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(b.getIntegerType(width), bits));
  };
  Value sign = number(APInt::getSignMask(width)),
        ones = number(APInt::getAllOnes(width));
  Value key;
  if (isa<FloatType>(x.getType())) {
    // The two zeros are equal. NaN counts as the greatest.
    Value bits = arith::BitcastOp::create(
        b, sign.getType(),
        s.select(s.compare(Predicate::eq, x, 0), s.number(0, x), x));
    key = s.select(
        s.isNaN(x), ones,
        arith::XOrIOp::create(
            b, bits, s.select(s.compare(Predicate::slt, bits, 0), ones, sign)));
  } else {
    key = arith::XOrIOp::create(b, x, sign);
  }
  return s.convert(descending ? arith::XOrIOp::create(b, key, ones) : key,
                   b.getI64Type());
}

/// A radix sort from the least digit on. Each row works in two lists of places,
/// which take turns, and a counter for each digit.
static Value sortByDigits(Scalars &s, ArgsortOp op) {
  LinalgBuilder &b = s.b;
  int64_t axis = op.getAxisAttr().getInt();
  Value input = op.getInput(), one = s.index(1);
  Type i64 = b.getI64Type(), index = b.getIndexType();
  Sizes sizes = getSizes(input);
  Size length = sizes[axis];
  sizes[axis] = length * 2 + digits + 1;
  int64_t passes =
      getElementTypeOrSelf(input).getIntOrFloatBitWidth() / digitBits;

  auto sortRow = [&](Value work, ValueRange row) {
    auto read = [&](Value from, Value place) {
      return s.convert(s.load(from, at(row, axis, place)), index);
    };
    auto write = [&](Value to, Value place, Value x) {
      return s.store(s.convert(x, i64), to, at(row, axis, place));
    };
    auto forEach = [&](Value state, Size count,
                       function_ref<Value(Value, Value)> body) {
      return s.loop(state, Sizes{count},
                    [&](Value last, ValueRange i) { return body(last, i[0]); });
    };
    // The last pass writes the first list.
    auto getList = [&](Value pass) {
      return s.mul(s.rem(s.add(pass, s.index(passes)), s.index(2)),
                   s.index(length));
    };
    Value counters = s.index(length * 2);
    work = forEach(work, length, [&](Value last, Value i) {
      return write(last, s.add(getList(s.index(0)), i), i);
    });
    return forEach(work, passes, [&](Value state, Value pass) {
      Value shift = s.convert(s.mul(pass, s.index(digitBits)), i64);
      auto findCounter = [&](Value place) {
        Value key = createKey(s, s.load(input, at(row, axis, place)),
                              op.getDescending());
        Value digit = s.logicalAnd(arith::ShRUIOp::create(b, key, shift),
                                   s.number(digits - 1, key));
        return s.add(counters, s.convert(digit, index));
      };
      state = forEach(state, digits + 1, [&](Value last, Value i) {
        return write(last, s.add(counters, i), s.index(0));
      });
      // Counting one place further leaves, once summed, where each digit
      // starts.
      state = forEach(state, length, [&](Value last, Value i) {
        Value next = s.add(findCounter(i), one);
        return write(last, next, s.add(read(last, next), one));
      });
      state = forEach(state, digits, [&](Value last, Value i) {
        Value own = s.add(counters, i), next = s.add(own, one);
        return write(last, next, s.add(read(last, own), read(last, next)));
      });
      return forEach(state, length, [&](Value last, Value i) {
        Value place = read(last, s.add(getList(pass), i)),
              counter = findCounter(place), target = read(last, counter);
        return write(write(last, counter, s.add(target, one)),
                     s.add(getList(s.add(pass, one)), target), place);
      });
    });
  };
  Value sorted = s.loop(b.createEmpty(getTensorType(sizes, i64)),
                        reduceSizes(sizes, axis, /*keepDims=*/true), sortRow);
  return b.createElementwise(op.getType(), {}, [&](ValueRange) {
    return s.load(sorted, s.getPlace(op.getType().getRank()));
  });
}

Value nn::lowerArgsort(LinalgBuilder &b, ArgsortOp op) {
  Scalars s(b);
  Size count = getSizes(op.getType())[op.getAxis()];
  Size length = getSizes(op.getInput())[op.getAxis()];
  bool selects = !length.isStatic() ||
                 (count.isStatic() &&
                  length.getDim() / minDiscardedOfEach >= count.getDim());
  if (count.isStatic() &&
      count.getDim() <= (selects ? maxSelected : maxInserted))
    return sortByInsertion(s, op);
  return sortByDigits(s, op);
}
