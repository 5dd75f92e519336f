//===- Scalars.h - Arithmetic within the loops of a lowering --------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOLINALG_SCALARS_H
#define QOPT_LIB_CONVERSION_NNTOLINALG_SCALARS_H

#include "qopt/Conversion/LinalgBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::qopt::nn {

/// Builds ops on scalars, which may be floats, signed integers or indices.
class Scalars {
public:
  /// NaN is unequal to everything, and else compares false.
  using Predicate = arith::CmpIPredicate;

  explicit Scalars(LinalgBuilder &b) : b(b) {}

  Value index(Size size) { return b.createIndex(size); }
  /// A constant of the type of `like`.
  Value number(double value, Value like);
  Value convert(Value value, Type type);

  Value add(Value x, Value y) {
    return either<arith::AddFOp, arith::AddIOp>(x, y);
  }
  Value sub(Value x, Value y) {
    return either<arith::SubFOp, arith::SubIOp>(x, y);
  }
  Value mul(Value x, Value y) {
    return either<arith::MulFOp, arith::MulIOp>(x, y);
  }
  /// For integers, both round towards zero.
  Value div(Value x, Value y) {
    return either<arith::DivFOp, arith::DivSIOp>(x, y);
  }
  Value rem(Value x, Value y) {
    return either<arith::RemFOp, arith::RemSIOp>(x, y);
  }
  Value min(Value x, Value y) {
    return either<arith::MinimumFOp, arith::MinSIOp>(x, y);
  }
  Value max(Value x, Value y) {
    return either<arith::MaximumFOp, arith::MaxSIOp>(x, y);
  }

  Value compare(Predicate predicate, Value x, Value y);
  Value compare(Predicate predicate, Value x, double y) {
    return compare(predicate, x, number(y, x));
  }
  Value isNaN(Value x) { return compare(Predicate::ne, x, x); }
  Value logicalAnd(Value x, Value y) { return arith::AndIOp::create(b, x, y); }
  Value logicalOr(Value x, Value y) { return arith::OrIOp::create(b, x, y); }
  Value select(Value condition, Value yes, Value no) {
    return arith::SelectOp::create(b, condition, yes, no);
  }

  /// Within a linalg op of this rank, the place of the element being computed.
  SmallVector<Value> getPlace(int64_t rank);
  /// A place outside the tensor stands for the nearest one inside.
  Value load(Value tensor, ValueRange place);
  Value store(Value element, Value tensor, ValueRange place);

  /// Takes a tensor and the indices of an iteration, and gives the next tensor.
  using LoopBody = function_ref<Value(Value, ValueRange)>;
  /// The tensor that a nest of loops makes of `init`.
  Value loop(Value init, ValueRange counts, LoopBody body);
  Value loop(Value init, const Sizes &counts, LoopBody body);

  /// What `count` iterations make of some values.
  SmallVector<Value>
  iterate(ValueRange init, Value count,
          function_ref<SmallVector<Value>(ValueRange, Value)> body);

  LinalgBuilder &b;

private:
  template <typename FloatOp, typename IntegerOp>
  Value either(Value x, Value y) {
    if (isa<FloatType>(x.getType()))
      return FloatOp::create(b, x, y);
    return IntegerOp::create(b, x, y);
  }

  SmallVector<Value> clampTo(Value tensor, ValueRange place);
};

/// The place `row`, with `index` along `axis`.
inline SmallVector<Value> at(ValueRange row, int64_t axis, Value index) {
  SmallVector<Value> place(row);
  place[axis] = index;
  return place;
}

} // namespace mlir::qopt::nn

#endif // QOPT_LIB_CONVERSION_NNTOLINALG_SCALARS_H
