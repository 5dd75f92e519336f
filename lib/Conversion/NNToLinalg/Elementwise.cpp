//===- Elementwise.cpp - Ops without a reduction --------------------------===//

#include "Lowerings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

template <typename FloatOp, typename IntegerOp, typename BinaryOp>
static Value lowerBinary(LinalgBuilder &b, BinaryOp op) {
  return b.createElementwise(op.getType(), op.getOperands(),
                             [&](ValueRange x) -> Value {
                               if (x[0].getType().isF32())
                                 return FloatOp::create(b, x[0], x[1]);
                               return IntegerOp::create(b, x[0], x[1]);
                             });
}

Value nn::lowerToLinalg(LinalgBuilder &b, AddOp op) {
  return lowerBinary<arith::AddFOp, arith::AddIOp>(b, op);
}

Value nn::lowerToLinalg(LinalgBuilder &b, SubOp op) {
  return lowerBinary<arith::SubFOp, arith::SubIOp>(b, op);
}

Value nn::lowerToLinalg(LinalgBuilder &b, MulOp op) {
  return lowerBinary<arith::MulFOp, arith::MulIOp>(b, op);
}

Value nn::lowerToLinalg(LinalgBuilder &b, ClampOpInterface op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  return b.createElementwise(type, op->getOperand(0), [&](ValueRange x) {
    auto [min, max] = op.getBounds();
    Value result = x[0];
    if (min != -INFINITY)
      result = arith::MaximumFOp::create(b, result, b.createFloat(min));
    if (max != INFINITY)
      result = arith::MinimumFOp::create(b, result, b.createFloat(max));
    return result;
  });
}

Value nn::lowerToLinalg(LinalgBuilder &b, BatchNormOp op) {
  SmallVector<SmallVector<AffineExpr>> indices(6, b.getLoops(1, 2));
  indices.front() = indices.back() = b.getLoops(0, op.getType().getRank());
  return b.createGeneric(
      op.getOperands(), b.createEmpty(op.getType()), indices,
      [&](ValueRange elements) -> Value {
        Value input = elements[0], mean = elements[1], variance = elements[2],
              weight = elements[3], bias = elements[4];
        Value epsilon = b.createFloat(op.getEpsilon().convertToFloat());
        Value deviation = math::SqrtOp::create(
            b, arith::AddFOp::create(b, variance, epsilon));
        Value factor = arith::DivFOp::create(b, weight, deviation);
        Value centred = arith::SubFOp::create(b, input, mean);
        return arith::AddFOp::create(
            b, arith::MulFOp::create(b, centred, factor), bias);
      });
}

Value nn::lowerToLinalg(LinalgBuilder &b, PermuteOp op) {
  SmallVector<AffineExpr> loops = b.getLoops(0, op.getType().getRank());
  return b.createGeneric(
      op.getInput(), b.createEmpty(op.getType()),
      {applyPermutation(loops, invertPermutationVector(op.getPermutation())),
       loops},
      [](ValueRange x) { return x[0]; });
}

Value nn::lowerToLinalg(LinalgBuilder &b, ReshapeOp op) {
  return b.createReshape(op.getInput(), op.getType().getShape());
}
