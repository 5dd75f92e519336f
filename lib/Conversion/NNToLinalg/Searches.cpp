//===- Searches.cpp - Finding places --------------------------------------===//

#include "Lowerings.h"
#include "Scalars.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "qopt/Support/Verification.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using Predicate = Scalars::Predicate;

/// Each place is written, and stays if its boolean holds. That needs no branch.
static Value lower(Scalars &s, NonzeroOp op) {
  Type i64 = s.b.getI64Type();
  Size length = getSizes(op.getInput())[0];
  auto step = [&](ValueRange last, Value i) -> SmallVector<Value> {
    Value holds = s.compare(Predicate::ne, s.load(op.getInput(), i), 0);
    return {s.store(s.convert(i, i64), last[0], last[1]),
            s.add(last[1], s.convert(holds, i64))};
  };
  Value places = s.iterate({s.b.createEmpty(getTensorType(length, i64)),
                            arith::ConstantIntOp::create(s.b, 0, 64)},
                           s.index(length), step)[0];
  return s.b.createElementwise(op.getType(), {}, [&](ValueRange) {
    return s.load(places, s.getPlace(1));
  });
}

static Value lower(Scalars &s, SearchSortedOp op) {
  Sizes sizes = getSizes(op.getSorted());
  Size length = sizes.back();
  int64_t halvings = llvm::Log2_64_Ceil(
      length.isStatic() ? length.getDim() + 1 : uint64_t{INT32_MAX});
  return s.b.createElementwise(op.getType(), op.getInput(), [&](ValueRange x) {
    SmallVector<Value> row = s.getPlace(static_cast<int64_t>(sizes.size()) - 1);
    Value one = s.index(1);
    // Finds the count one bit at a time, from the highest.
    auto step = [&](ValueRange last, Value) -> SmallVector<Value> {
      Value tried = s.add(last[0], last[1]);
      SmallVector<Value> place = row;
      place.push_back(s.sub(tried, one));
      Value isBeyond =
          s.logicalOr(s.compare(Predicate::sgt, tried, s.index(length)),
                      s.compare(op.getRight() ? Predicate::sgt : Predicate::sge,
                                s.load(op.getSorted(), place), x[0]));
      return {s.select(isBeyond, last[0], tried),
              arith::ShRUIOp::create(s.b, last[1], one)};
    };
    Value count = s.index(0);
    if (halvings != 0)
      count = s.iterate({count, s.index(int64_t{1} << (halvings - 1))},
                        s.index(halvings), step)[0];
    return s.convert(count, s.b.getI64Type());
  });
}

Value nn::lowerSearch(LinalgBuilder &b, Operation *op) {
  Scalars s(b);
  return TypeSwitch<Operation *, Value>(op)
      .Case<NonzeroOp, SearchSortedOp>([&](auto op) { return lower(s, op); })
      .Default(Value());
}
