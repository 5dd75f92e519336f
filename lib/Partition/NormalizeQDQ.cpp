//===- NormalizeQDQ.cpp - The --xnn-normalize-qdq pass --------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNNORMALIZEQDQ
#include "qopt/Partition/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static constexpr int32_t shift = 128;

/// Subtracts `shift` from each element of a constant, or gives null.
template <typename T>
static Value shiftConstant(OpBuilder &builder, Value value) {
  ElementsAttr attr = matchConstant(value);
  if (!attr)
    return nullptr;
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (llvm::errorToBool(data.takeError()))
    return nullptr;
  std::vector<T> values = data->getValues<T>().vec();
  for (T &element : values)
    element -= shift;
  return createConstant(
      builder, value.getLoc(),
      createElements(cast<RankedTensorType>(value.getType()), values));
}

/// Turns the bytes of u8 into those of i8, or back.
static Value flipSignBits(OpBuilder &builder, Value bytes) {
  APInt mask;
  if (auto flip = bytes.getDefiningOp<arith::XOrIOp>();
      flip && matchPattern(flip.getRhs(), m_ConstantInt(&mask)) &&
      mask.isSignMask())
    return flip.getLhs();
  if (Value folded = shiftConstant<uint8_t>(builder, bytes))
    return folded;
  auto signBits = DenseElementsAttr::get(cast<ShapedType>(bytes.getType()),
                                         int8_t(INT8_MIN));
  return arith::XOrIOp::create(
      builder, bytes.getLoc(), bytes,
      createConstant(builder, bytes.getLoc(), signBits));
}

template <typename QDQOp>
static bool makeSigned(QDQOp op) {
  StorageAttr storage = op.getStorage();
  if (storage.isSigned() || !op.getType().hasStaticShape())
    return false;
  IRRewriter rewriter(op);
  Value zeroPoint = shiftConstant<uint32_t>(rewriter, op.getZeroPoint());
  if (!zeroPoint)
    return false;
  constexpr bool isQuantize = std::is_same_v<QDQOp, QuantizeOp>;
  Value result = QDQOp::create(
      rewriter, op.getLoc(), op.getType(),
      isQuantize ? op.getInput() : flipSignBits(rewriter, op.getInput()),
      op.getScale(), zeroPoint,
      StorageAttr::get(op.getContext(), StorageKind::I8,
                       storage.getMin() - shift, storage.getMax() - shift));
  rewriter.replaceOp(op, isQuantize ? flipSignBits(rewriter, result) : result);
  return true;
}

/// A layer is matched with the q/dq ops of its own block, so `user` gets a copy
/// of each that lies outside. Static bytes are still made only once.
static bool sinkDequantizes(Operation *user) {
  bool hasChanged = false;
  OpBuilder builder(user);
  for (OpOperand &operand : user->getOpOperands()) {
    auto dequantize = operand.get().getDefiningOp<DequantizeOp>();
    if (!dequantize || dequantize->getBlock() == user->getBlock())
      continue;
    IRMapping copies;
    auto quantize = dequantize.getInput().getDefiningOp<QuantizeOp>();
    if (auto choice = dequantize.getScale().getDefiningOp<ChooseQParamsOp>();
        choice && quantize) {
      builder.clone(*choice, copies);
      builder.clone(*quantize, copies);
    }
    operand.set(builder.clone(*dequantize, copies)->getResult(0));
    hasChanged = true;
  }
  return hasChanged;
}

/// Returns whether it has replaced `op`.
static bool normalize(Operation *op) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return makeSigned(quantize);
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return makeSigned(dequantize);
  if (!nn::has<nn::Relayout>(op))
    return false;
  IRRewriter rewriter(op);
  Value moved = moveBeforeDequantize(rewriter, op);
  if (moved)
    rewriter.replaceOp(op, moved);
  return moved != nullptr;
}

namespace {
struct XNNNormalizeQDQPass
    : xnn::impl::XNNNormalizeQDQBase<XNNNormalizeQDQPass> {
  void runOnOperation() override {
    bool hasChanged = false;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (xnn::isDelegate(function))
        continue;
      function.walk([&](Operation *op) { hasChanged |= normalize(op); });
      function.walk([&](Operation *op) { hasChanged |= sinkDequantizes(op); });
      hasChanged |= nn::eraseDeadOps(function);
    }
    if (!hasChanged)
      markAllAnalysesPreserved();
  }
};
} // namespace
