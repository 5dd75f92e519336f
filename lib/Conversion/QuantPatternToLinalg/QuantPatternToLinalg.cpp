//===- QuantPatternToLinalg.cpp - Lower q/dq ops --------------------------===//
//
// The run-time twin of Numerics.cpp: both must give the same bits.
//
//===----------------------------------------------------------------------===//

#include "Tables.h"

#include "qopt/Conversion/LinalgBuilder.h"
#include "qopt/Conversion/Passes.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQUANTPATTERNTOLINALG
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static Value createWhole(LinalgBuilder &b, int32_t value) {
  return b.createFloat(static_cast<float>(value));
}

static Value createSaturate(LinalgBuilder &b, Value value,
                            StorageAttr storage) {
  value = arith::MaxNumFOp::create(b, value, createWhole(b, storage.getMin()));
  return arith::MinNumFOp::create(b, value, createWhole(b, storage.getMax()));
}

/// Rounds ties to even, then saturates. Takes floats, and returns an i32.
static Value createQuantize(LinalgBuilder &b, Value value, Value scale,
                            Value zeroPoint, StorageAttr storage) {
  Value result =
      math::RoundEvenOp::create(b, arith::DivFOp::create(b, value, scale));
  result = arith::AddFOp::create(b, result, zeroPoint);
  return arith::FPToSIOp::create(b, b.getI32Type(),
                                 createSaturate(b, result, storage));
}

static Value lowerQuantize(LinalgBuilder &b, QuantizeOp op) {
  return b.createElementwise(
      op.getType(), op.getOperands(), [&](ValueRange x) -> Value {
        if (op.getStorage().isFloat())
          return arith::TruncFOp::create(
              b, b.getF16Type(),
              createSaturate(b, arith::DivFOp::create(b, x[0], x[1]),
                             op.getStorage()));
        Value zeroPoint = arith::SIToFPOp::create(b, b.getF32Type(), x[2]);
        return arith::TruncIOp::create(
            b, op.getType().getElementType(),
            createQuantize(b, x[0], x[1], zeroPoint, op.getStorage()));
      });
}

static Value lowerDequantize(LinalgBuilder &b, DequantizeOp op) {
  return b.createElementwise(op.getType(), op.getOperands(), [&](ValueRange x) {
    if (op.getStorage().isFloat())
      return arith::MulFOp::create(
          b, arith::ExtFOp::create(b, b.getF32Type(), x[0]), x[1]);
    Value wide = op.getStorage().isSigned()
                     ? Value(arith::ExtSIOp::create(b, b.getI32Type(), x[0]))
                     : Value(arith::ExtUIOp::create(b, b.getI32Type(), x[0]));
    Value steps = arith::SIToFPOp::create(b, b.getF32Type(),
                                          arith::SubIOp::create(b, wide, x[2]));
    return arith::MulFOp::create(b, steps, x[1]);
  });
}

/// Reduces zero and the elements of each block with `CombineOp`.
template <typename CombineOp>
static Value reduceBlocks(LinalgBuilder &b, ChooseQParamsOp op) {
  RankedTensorType type = op.getScale().getType();
  Value init = b.createFilled(type, 0);
  if (llvm::is_contained(getShape(op.getInput()), 0))
    return init;

  // Each dimension becomes two: the block, and the place within it.
  Sizes shape;
  SmallVector<AffineExpr> blocks;
  for (auto [dim, size] : llvm::enumerate(getSizes(op.getInput()))) {
    Size count = type.getRank() ? getSizes(type)[dim] : 1;
    if (type.getRank())
      blocks.push_back(b.getAffineDimExpr(shape.size()));
    shape.append({count, count == size
                             ? 1
                             : size.apply(AffineExprKind::FloorDiv, count)});
  }
  return b.createGeneric(
      b.createReshape(op.getInput(), shape), init,
      {b.getLoops(0, static_cast<int64_t>(shape.size())), blocks},
      [&](ValueRange x) { return CombineOp::create(b, x[0], x[1]); });
}

static SmallVector<Value> lowerChooseQParams(LinalgBuilder &b,
                                             ChooseQParamsOp op) {
  StorageAttr storage = op.getStorage();
  Value mins = reduceBlocks<arith::MinNumFOp>(b, op);
  Value maxes = reduceBlocks<arith::MaxNumFOp>(b, op);

  Value scales = b.createElementwise(
      op.getScale().getType(), {mins, maxes}, [&](ValueRange x) {
        Value steps = createWhole(b, op.getSymmetric()
                                         ? getSymmetricSteps(storage)
                                         : storage.getMax() - storage.getMin());
        Value below =
            arith::DivFOp::create(b, arith::NegFOp::create(b, x[0]), steps);
        Value above = arith::DivFOp::create(b, x[1], steps);
        Value scale = op.getSymmetric()
                          ? Value(arith::MaxNumFOp::create(b, above, below))
                          : Value(arith::AddFOp::create(b, above, below));
        scale = arith::MaxNumFOp::create(b, scale, b.createFloat(minScale));
        Value allZero =
            arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x[0], x[1]);
        return arith::SelectOp::create(b, allZero, b.createFloat(scaleOfZeros),
                                       scale);
      });
  Value zeroPoints = b.createElementwise(
      op.getZeroPoint().getType(), {mins, scales}, [&](ValueRange x) -> Value {
        if (op.getSymmetric())
          return arith::ConstantIntOp::create(b, getSymmetricZeroPoint(storage),
                                              32);
        Value depth = arith::NegFOp::create(b, x[0]);
        return createQuantize(b, depth, x[1], createWhole(b, storage.getMin()),
                              storage);
      });
  return {scales, zeroPoints};
}

static SmallVector<Value> lower(LinalgBuilder &b, Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return {lowerQuantize(b, quantize)};
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return {lowerDequantize(b, dequantize)};
  return lowerChooseQParams(b, cast<ChooseQParamsOp>(op));
}

namespace {

struct ConvertQuantPatternToLinalgPass
    : qopt::impl::ConvertQuantPatternToLinalgBase<
          ConvertQuantPatternToLinalgPass> {
  void runOnOperation() override {
    WalkResult unbound = getOperation().walk([](QParamsOp op) -> WalkResult {
      return emitError(op.getLoc())
             << "observer '" << op.getObserver()
             << "' is not bound; run --quant-convert first";
    });
    getOperation().walk(lowerQuantizedLookUp);
    auto isQDQ = llvm::IsaPred<QuantizeOp, DequantizeOp, ChooseQParamsOp>;
    if (unbound.wasInterrupted() ||
        failed(lowerHostOps(getOperation(), isQDQ, lower)))
      signalPassFailure();
  }
};

} // namespace
