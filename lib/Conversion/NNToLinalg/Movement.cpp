//===- Movement.cpp - Data movement and lookups ---------------------------===//

#include "Lowerings.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

Value nn::createPermute(LinalgBuilder &b, Value input,
                        ArrayRef<int64_t> order) {
  Indices loops = b.getLoops(0, static_cast<int64_t>(order.size()));
  Sizes sizes(applyPermutation(ArrayRef<Size>(getSizes(input)), order));
  return b.createGeneric(
      input, b.createEmpty(withSizes(input.getType(), sizes)),
      {applyPermutation(loops, invertPermutationVector(order)), loops},
      [](ValueRange x) { return x[0]; });
}

static Value lower(LinalgBuilder &b, PermuteOp op) {
  return createPermute(b, op.getInput(), op.getPermutation());
}

static Value lower(LinalgBuilder &b, ReshapeOp op) {
  return b.createReshape(op.getInput(), getSizes(op.getType()));
}

static Value lower(LinalgBuilder &b, SliceOp op) {
  return b.createSlice(op.getInput(), op.getOffsets(), getSizes(op.getType()),
                       op.getStrides());
}

static Value lower(LinalgBuilder &b, PadOp op) {
  return b.createPad(op.getInput(), op.getPadBegin(), op.getPadEnd(),
                     op.getValue().convertToFloat());
}

static Value lower(LinalgBuilder &b, CatOp op) {
  Value result = b.createEmpty(op.getType());
  Sizes offsets(op.getType().getRank());
  for (Value input : op.getInputs()) {
    result = b.createInsert(input, result, offsets);
    offsets[op.getAxis()] =
        offsets[op.getAxis()] + getSizes(input)[op.getAxis()];
  }
  return result;
}

static Value lower(LinalgBuilder &b, EmbeddingOp op) {
  int64_t rank = op.getType().getRank();
  return b.createGeneric(
      op.getInput(), b.createEmpty(op.getType()),
      {b.getLoops(0, rank - 1), b.getLoops(0, rank)}, [&](ValueRange x) {
        Value row = arith::IndexCastOp::create(b, b.getIndexType(), x[0]);
        row = arith::MinSIOp::create(
            b, row, b.createIndex(getSizes(op.getTable())[0] - 1));
        row = arith::MaxSIOp::create(b, row, b.createIndex(0));
        Value column = linalg::IndexOp::create(b, rank - 1);
        return tensor::ExtractOp::create(b, op.getTable(),
                                         ValueRange{row, column});
      });
}

Value nn::lowerMovement(LinalgBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<CatOp, EmbeddingOp, PadOp, PermuteOp, ReshapeOp, SliceOp>(
          [&](auto op) { return lower(b, op); })
      .Default(Value());
}
