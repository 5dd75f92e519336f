//===- Reductions.cpp - Sums, means and softmax ---------------------------===//

#include "Lowerings.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static Value getFirst(ValueRange x) { return x[0]; }

template <typename ReductionOp>
static Value lowerSum(LinalgBuilder &b, ReductionOp op) {
  if (Type element = op.getType().getElementType(); element.isInteger()) {
    Value sums = b.createReduction(
        op.getInput(), op.getAxes(), b.getZeroAttr(element),
        [&](ValueRange x) { return arith::AddIOp::create(b, x[0], x[1]); });
    return b.createReshape(sums, getSizes(op.getType()));
  }
  Size count = 1;
  if (isa<MeanOp>(op))
    for (int64_t axis : op.getAxes())
      count = count * getSizes(op.getInput())[axis];
  Value sums = b.createSum(op.getInput(), op.getAxes(), getFirst);
  Value result = b.createElementwise(
      withSizes(op.getType(), getSizes(sums)), sums,
      [&](ValueRange x) { return b.createQuotient(x[0], count); });
  return b.createReshape(result, getSizes(op.getType()));
}

Value nn::createSoftmax(LinalgBuilder &b, Value input, int64_t axis,
                        bool allowsEmpty) {
  auto type = cast<RankedTensorType>(input.getType());
  Value greatest = b.createReduction(
      input, axis, b.getF32Type(), allowsEmpty ? -FLT_MAX : -INFINITY,
      [&](ValueRange x) { return arith::MaximumFOp::create(b, x[0], x[1]); });
  Value powers =
      b.createElementwise(type, {input, greatest}, [&](ValueRange x) {
        return math::ExpOp::create(b, arith::SubFOp::create(b, x[0], x[1]));
      });
  return b.createElementwise(
      type, {powers, b.createSum(powers, axis, getFirst)}, [&](ValueRange x) {
        // The greatest element adds 1, so only an empty row has less.
        Value sum = b.createQuotient(x[1], 1);
        if (allowsEmpty)
          sum = arith::MaximumFOp::create(b, sum, b.createFloat(1));
        return arith::DivFOp::create(b, x[0], sum);
      });
}

Value nn::lowerReduction(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<MeanOp, SumOp>([&](auto op) { return lowerSum(b, op); })
      .Case([&](SoftmaxOp op) {
        return createSoftmax(b, op.getInput(), op.getAxisAttr().getInt(),
                             /*allowsEmpty=*/false);
      })
      .Default(Value());
}
