//===- Scalars.cpp - Arithmetic within the loops of a lowering ------------===//

#include "Scalars.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

Value Scalars::number(double value, Value like) {
  Type type = like.getType();
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, static_cast<int64_t>(value)));
}

Value Scalars::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().isIndex() || type.isIndex())
    return arith::IndexCastOp::create(b, type, value);
  // True is 1, and not -1.
  return convertScalarToDtype(b, b.getLoc(), value, type,
                              /*isUnsignedCast=*/value.getType().isInteger(1));
}

static arith::CmpFPredicate forFloats(Scalars::Predicate predicate) {
  using From = Scalars::Predicate;
  using To = arith::CmpFPredicate;
  switch (predicate) {
  case From::eq:
    return To::OEQ;
  case From::slt:
    return To::OLT;
  case From::sle:
    return To::OLE;
  case From::sgt:
    return To::OGT;
  case From::sge:
    return To::OGE;
  default:
    return To::UNE;
  }
}

Value Scalars::compare(Predicate predicate, Value x, Value y) {
  if (isa<FloatType>(x.getType()))
    return arith::CmpFOp::create(b, forFloats(predicate), x, y);
  return arith::CmpIOp::create(b, predicate, x, y);
}

SmallVector<Value> Scalars::getPlace(int64_t rank) {
  return llvm::map_to_vector(llvm::seq(rank), [&](int64_t dim) -> Value {
    return linalg::IndexOp::create(b, dim);
  });
}

SmallVector<Value> Scalars::clampTo(Value tensor, ValueRange place) {
  SmallVector<Value> inside;
  for (auto [position, size] : llvm::zip_equal(place, getSizes(tensor)))
    inside.push_back(max(
        min(convert(position, b.getIndexType()), index(size - 1)), index(0)));
  return inside;
}

Value Scalars::load(Value tensor, ValueRange place) {
  return tensor::ExtractOp::create(b, tensor, clampTo(tensor, place));
}

Value Scalars::store(Value element, Value tensor, ValueRange place) {
  return tensor::InsertOp::create(b, element, tensor, clampTo(tensor, place));
}

Value Scalars::loop(Value init, ValueRange counts, LoopBody body) {
  SmallVector<Value> zeros(counts.size(), index(0)),
      ones(counts.size(), index(1));
  auto buildBody = [&](OpBuilder &nested, Location, ValueRange indices,
                       ValueRange carried) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(nested.saveInsertionPoint());
    return scf::ValueVector{body(carried.front(), indices)};
  };
  return scf::buildLoopNest(b, b.getLoc(), zeros, counts, ones, init, buildBody)
      .results.front();
}

Value Scalars::loop(Value init, const Sizes &counts, LoopBody body) {
  return loop(
      init, llvm::map_to_vector(counts, [&](Size size) { return index(size); }),
      body);
}

SmallVector<Value>
Scalars::iterate(ValueRange init, Value count,
                 function_ref<SmallVector<Value>(ValueRange, Value)> body) {
  Value zero = index(0), one = index(1);
  auto loop = scf::ForOp::create(b, zero, count, one, init);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b,
                       body(loop.getRegionIterArgs(), loop.getInductionVar()));
  return loop.getResults();
}
