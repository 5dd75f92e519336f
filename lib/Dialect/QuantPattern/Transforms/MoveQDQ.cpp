//===- MoveQDQ.cpp - Move q/dq ops across data movement -------------------===//

#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// The blocks of the shape `to` that hold the same elements, in the same order,
/// as `blocks` of the shape `from` do.
static std::optional<SmallVector<int64_t>>
reshapeBlocks(ArrayRef<int64_t> blocks, ArrayRef<int64_t> from,
              ArrayRef<int64_t> to) {
  if (blocks.empty())
    return SmallVector<int64_t>();
  if (ShapedType::isDynamicShape(from) || ShapedType::isDynamicShape(to) ||
      llvm::is_contained(from, 0))
    return std::nullopt;
  int64_t total = llvm::product_of(from);

  // In row-major order, each span counts off blocks of `step` elements, and
  // starts again after `period` elements.
  struct Span {
    int64_t period, step;
  };
  SmallVector<Span> spans;
  int64_t period = total;
  for (auto [count, size] : llvm::zip(blocks, from)) {
    if (!spans.empty() && spans.back().step == period)
      spans.back().step /= count;
    else if (count != 1)
      spans.push_back({period, period / count});
    period /= size;
  }

  SmallVector<int64_t> result(to.size(), 1);
  period = total;
  for (auto [count, size] : llvm::zip(result, to)) {
    for (Span span : spans) {
      if (period > span.period || period <= span.step)
        continue;
      int64_t step = std::max(span.step, period / size);
      if (period % step != 0 || step % (period / size) != 0)
        return std::nullopt;
      count = period / step;
    }
    period /= size;
  }
  if (llvm::product_of(result) != llvm::product_of(blocks))
    return std::nullopt;
  return result;
}

Value quant_pattern::moveBeforeDequantize(OpBuilder &builder, Operation *op) {
  if (!nn::has<nn::Relayout>(op))
    return nullptr;
  auto dequantize = op->getOperand(0).getDefiningOp<DequantizeOp>();
  if (!dequantize || !llvm::all_of(dequantize.getOperands(), matchConstant))
    return nullptr;
  Value result = op->getResult(0);
  auto permute = dyn_cast<nn::PermuteOp>(op);
  auto blocks = reshapeBlocks(getShape(dequantize.getScale()),
                              getShape(dequantize), getShape(result));
  if (ShapedType::isDynamicShape(getShape(result)) || (!permute && !blocks))
    return nullptr;

  SmallVector<ElementsAttr> moved;
  for (Value operand : dequantize.getOperands()) {
    ElementsAttr attr = matchConstant(operand);
    llvm::Expected<ElementsAttr> data =
        permute ? permuteElements(attr, permute.getPermutation().take_front(
                                            getShape(operand).size()))
                : reshapeElements(attr, moved.empty() ? getShape(result)
                                                      : ArrayRef(*blocks));
    if (llvm::errorToBool(data.takeError()))
      return nullptr;
    moved.push_back(*data);
  }
  SmallVector<Value> operands;
  for (auto [old, data] : llvm::zip(dequantize.getOperands(), moved))
    operands.push_back(createConstant(builder, old.getLoc(), data));
  return DequantizeOp::create(builder, op->getLoc(), result.getType(),
                              operands[0], operands[1], operands[2],
                              dequantize.getStorage());
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// In a block that is never reached, a path could be a cycle.
static constexpr size_t maxPathLength = 16;

static bool rearranges(Operation *op) {
  return nn::has<nn::Relayout>(op) && !isKeptInFloat(op);
}

template <typename QDQOp>
static bool isStaticPerTensor(QDQOp op) {
  return op && getShape(op.getScale()).empty() &&
         matchConstant(op.getScale()) && matchConstant(op.getZeroPoint());
}

/// The `dequantize` that `value` comes from; `path` gets the values since.
static DequantizeOp findDequantize(Value value, SmallVectorImpl<Value> &path) {
  for (; path.size() < maxPathLength && rearranges(value.getDefiningOp());
       value = value.getDefiningOp()->getOperand(0))
    path.push_back(value);
  auto dequantize = value.getDefiningOp<DequantizeOp>();
  return isStaticPerTensor(dequantize) ? dequantize : nullptr;
}

/// The `quantize` that alone reads `value`; `path` gets the values before its
/// input.
static QuantizeOp findQuantize(Value value, SmallVectorImpl<Value> &path) {
  for (; path.size() < maxPathLength && value.hasOneUse() &&
         rearranges(*value.user_begin());
       value = value.user_begin()->getResult(0))
    path.push_back(value);
  auto quantize = nn::getOnlyUser<QuantizeOp>(value);
  return isStaticPerTensor(quantize) ? quantize : nullptr;
}

/// Rounds `value` with the parameters of `like`.
template <typename QDQOp>
static void insertPair(Value value, QDQOp like) {
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  // The constants of a later q/dq op may come later too.
  Value scale = createConstant(b, b.getLoc(), matchConstant(like.getScale()));
  Value zeroPoint =
      createConstant(b, b.getLoc(), matchConstant(like.getZeroPoint()));
  auto type = cast<RankedTensorType>(value.getType());
  StorageAttr storage = like.getStorage();
  auto quantize = QuantizeOp::create(b, type.clone(storage.getElementType()),
                                     value, scale, zeroPoint, storage);
  value.replaceAllUsesExcept(
      DequantizeOp::create(b, type, quantize, scale, zeroPoint, storage),
      quantize);
}

/// Whether quantizing the result of `op` again gives back its input. A
/// `dequantize` does not hold its input to the storage's range.
static bool staysInRange(DequantizeOp op) {
  auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
  return op.getStorage().hasFullRange() ||
         (quantize && quantize.getStorage() == op.getStorage());
}

static void bringQDQTo(nn::LayerOpInterface layer) {
  Value result = layer->getResult(0);
  if (auto clamp = nn::getOnlyUser<nn::ClampOpInterface>(result))
    result = clamp->getResult(0);
  SmallVector<Value> after;
  QuantizeOp quantize = findQuantize(result, after);
  if (!quantize || !llvm::all_of(layer.getDataUses(), [](OpOperand &use) {
        SmallVector<Value> path;
        DequantizeOp dequantize = findDequantize(use.get(), path);
        return dequantize && staysInRange(dequantize);
      }))
    return;

  for (OpOperand &use : layer.getDataUses()) {
    SmallVector<Value> before;
    DequantizeOp dequantize = findDequantize(use.get(), before);
    for (Value value : before)
      insertPair(value, dequantize);
  }
  for (Value value : after)
    insertPair(value, quantize);
}

void quant_pattern::bringQDQToLayers(Operation *root) {
  root->walk([](nn::LayerOpInterface layer) {
    if (!rearranges(layer) && layer->getNumResults() == 1)
      bringQDQTo(layer);
  });
}
