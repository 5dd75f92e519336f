//===- Layers.cpp - Join raised ops into layers ---------------------------===//
//
// Lowering took each layer apart. Left so, a bias or a batch norm would be
// rounded as an op of its own, and no activation would fuse.
//
//===----------------------------------------------------------------------===//

#include "Recompose.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Rewriting.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// The `OpT` that makes `value` for its one use.
template <typename OpT>
static OpT getOwnSource(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<OpT>() : nullptr;
}

static bool isArithmetic(Operation *op) {
  return isa<AddOp, SubOp, MulOp, DivOp>(op);
}

/// Whether `value` is a constant whose reshapes and permutes will fold.
static bool hasData(Value value) {
  ElementsAttr attr = matchConstant(value);
  return attr && !llvm::errorToBool(ConstantData::read(attr).takeError());
}

/// The same op on other operands.
static Value rebuild(NNBuilder &b, Operation *op, ValueRange operands,
                     const Sizes &sizes) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(NNBuilder::getTensor(sizes, b.getF32Type()));
  return copy->getResult(0);
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

/// Whether `op` only moves dimensions of size 1, or reshapes.
static bool keepsOrder(Operation *op) {
  auto permute = dyn_cast_if_present<PermuteOp>(op);
  return permute ? keepsElementOrder(getShape(permute.getInput()),
                                     permute.getPermutation())
                 : isa_and_present<ReshapeOp>(op);
}

static Value mergeMovement(NNBuilder &b, Operation *op) {
  Value input = op->getOperand(0);
  if (Operation *before = input.getDefiningOp();
      keepsOrder(op) && keepsOrder(before) &&
      (isa<ReshapeOp>(op) || isa<ReshapeOp>(before)))
    return b.reshape(before->getOperand(0), getSizes(op->getResult(0)));
  auto permute = dyn_cast<PermuteOp>(op);
  if (!permute)
    return nullptr;
  ArrayRef<int64_t> order = permute.getPermutation();
  if (input.getDefiningOp<PermuteOp>())
    return b.permute(input, order);
  // This brings padding next to the layer that it is for.
  auto pad = getOwnSource<PadOp>(input);
  return pad ? b.pad(b.permute(pad.getInput(), order),
                     applyPermutation(pad.getPadBegin(), order),
                     applyPermutation(pad.getPadEnd(), order),
                     pad.getValue().convertToFloat())
             : nullptr;
}

/// Moves an elementwise op before the permutes of its operands, and so next to
/// the layer that it follows.
static Value sinkPermute(NNBuilder &b, Operation *op) {
  if (!isArithmetic(op) && !isa<ClampOpInterface>(op) && !has<Activation>(op))
    return nullptr;
  ArrayRef<int64_t> order;
  Sizes shape = getSizes(op->getResult(0));
  for (Value operand : op->getOperands()) {
    auto permute = operand.getDefiningOp<PermuteOp>();
    if (permute && getShape(operand).size() == shape.size() &&
        (order.empty() || order == permute.getPermutation()))
      order = permute.getPermutation();
    else if (!hasData(operand))
      return nullptr;
  }
  if (order.empty())
    return nullptr;
  SmallVector<int64_t> inverse = invertPermutationVector(order);
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        getShape(operand).empty()
            ? operand
            : b.permute(b.withRank(operand, shape.size()), inverse));
  return b.permute(rebuild(b, op, operands,
                           Sizes(applyPermutation(ArrayRef(shape), inverse))),
                   order);
}

/// Moves a clamp, or arithmetic on the last dimension, before the reshape of a
/// layer's result, which may be permuted.
static Value sinkReshape(NNBuilder &b, Operation *op) {
  auto reshape = getOwnSource<ReshapeOp>(op->getOperand(0));
  auto permute =
      reshape ? getOwnSource<PermuteOp>(reshape.getInput()) : nullptr;
  if (!reshape ||
      !getOwnSource<WeightedOpInterface>(permute ? permute.getInput()
                                                 : reshape.getInput()) ||
      (!isArithmetic(op) && !isa<ClampOpInterface>(op)) ||
      op->getResult(0).getType() != reshape.getType())
    return nullptr;
  Sizes before = getSizes(reshape.getInput()), after = getSizes(reshape);
  SmallVector<Value> operands{reshape.getInput()};
  if (isArithmetic(op)) {
    if (!hasData(op->getOperand(1)))
      return nullptr;
    ArrayRef<int64_t> other = getShape(op->getOperand(1));
    int64_t count = llvm::product_of(other);
    if (count != 1 && (count != other.back() || before.back() != count))
      return nullptr;
    operands.push_back(b.reshape(op->getOperand(1), {count}));
  }
  return b.reshape(rebuild(b, op, operands, before), after);
}

/// A linear layer takes any number of dimensions as rows, and is then next to
/// the ops that can fuse with it.
static Value unflattenRows(NNBuilder &b, Operation *op) {
  auto reshape = op->getOperand(0).getDefiningOp<ReshapeOp>();
  if (!isa<LinearOp>(op) || !reshape)
    return nullptr;
  Sizes sizes = getSizes(reshape.getInput());
  if (sizes.empty() || sizes.back() != getSizes(reshape).back())
    return nullptr;
  SmallVector<Value> operands(op->getOperands());
  operands.front() = reshape.getInput();
  sizes.back() = getSizes(op->getResult(0)).back();
  return b.reshape(rebuild(b, op, operands, sizes), getSizes(op->getResult(0)));
}

static Value mergePadding(NNBuilder &b, Operation *op) {
  auto pad = op->getOperand(0).getDefiningOp<PadOp>();
  if (!pad || !isa<ConvOp, MaxPoolOp, AvgPoolOp>(op) ||
      llvm::sum_of(pad.getPadBegin().take_front(2)) +
              llvm::sum_of(pad.getPadEnd().take_front(2)) !=
          0)
    return nullptr;
  float padding = pad.getValue().convertToFloat();
  auto addPadding = [&](SmallVector<Window> windows) {
    for (auto [dim, window] : llvm::enumerate(windows)) {
      window.padBegin += pad.getPadBegin()[2 + dim];
      window.padEnd += pad.getPadEnd()[2 + dim];
    }
    return windows;
  };
  if (auto pool = dyn_cast<MaxPoolOp>(op))
    return padding == -INFINITY
               ? b.pool(pad.getInput(), addPadding(pool.getWindows()),
                        NNBuilder::Pool::Max, getNaNAs(pool))
               : nullptr;
  if (padding != 0)
    return nullptr;
  if (auto pool = dyn_cast<AvgPoolOp>(op))
    return llvm::sum_of(pool.getPadding()) == 0 && !pool.getCeilMode()
               ? b.pool(pad.getInput(), addPadding(pool.getWindows()),
                        NNBuilder::Pool::AverageWithPadding)
               : nullptr;
  auto conv = cast<ConvOp>(op);
  if (conv.getTransposed())
    return nullptr;
  WindowLists lists(addPadding(conv.getWindows()));
  return b.make<ConvOp>(getSizes(conv), pad.getInput(), conv.getWeight(),
                        conv.getBias(), lists.strides, lists.dilations,
                        lists.padBegin, lists.padEnd, conv.getGroups(), false);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static Value putConstantLast(NNBuilder &b, Operation *op) {
  if (!isa<AddOp, MulOp>(op) || !matchConstant(op->getOperand(0)) ||
      matchConstant(op->getOperand(1)))
    return nullptr;
  return rebuild(b, op, {op->getOperand(1), op->getOperand(0)},
                 getSizes(op->getResult(0)));
}

/// Folds arithmetic with a constant for each channel into a layer's weight and
/// bias. That is all that a bias or a batch norm leaves behind.
static Value foldIntoLayer(NNBuilder &b, Operation *op) {
  auto layer = getOwnSource<WeightedOpInterface>(op->getOperand(0));
  if (!layer || !isArithmetic(op) ||
      layer.getFactors() != std::pair(1.0f, 1.0f) || getOrigin(layer) ||
      !hasData(op->getOperand(1)) ||
      op->getResult(0).getType() != layer->getResult(0).getType())
    return nullptr;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  int64_t axis = layer.getResultChannelAxis();
  Value constant = op->getOperand(1);
  SmallVector<int64_t> own(getShape(constant));
  own.insert(own.begin(), shape.size() - own.size(), 1);
  SmallVector<int64_t> channels(shape.size(), 1);
  channels[axis] = shape[axis];
  if (llvm::product_of(own) != own[axis] || ShapedType::isDynamic(shape[axis]))
    return nullptr;
  auto factors = readFloatsToFold(constant, channels);
  if (!factors)
    return nullptr;

  Value weight = layer.getWeight();
  // A quantized weight keeps its integers, and gets other scales.
  auto quantized = weight.getDefiningOp<quant_pattern::DequantizeOp>();
  Value scaled = quantized ? quantized.getScale() : weight;
  SmallVector<int64_t> blocks = layer.getChannelBlocks();
  SmallVector<int64_t> scaledShape(getShape(scaled));
  scaledShape.resize(blocks.size(), 1);
  for (auto [size, count] : llvm::zip(scaledShape, blocks))
    size = size == 1 ? count : size;
  bool scales = isa<MulOp, DivOp>(op);
  if (scales &&
      !llvm::all_of_zip(scaledShape, blocks, [](int64_t size, int64_t count) {
        return size > 0 && count > 0 && size % count == 0;
      }))
    return nullptr;
  auto weights =
      scales ? readFloats(scaled, scaledShape) : std::vector<float>();
  auto bias = layer.getBias() ? readFloats(layer.getBias(), shape[axis])
                              : std::vector<float>(shape[axis]);
  if (!weights || !bias)
    return nullptr;
  auto apply = [&](float &value, float other) {
    value = isa<AddOp>(op)   ? value + other
            : isa<SubOp>(op) ? value - other
            : isa<MulOp>(op) ? value * other
                             : value / other;
  };
  for (auto [value, factor] : llvm::zip(*bias, *factors))
    apply(value, factor);
  if (llvm::any_of(*bias, [](float value) { return !std::isfinite(value); }))
    return nullptr;
  if (scales) {
    forEachRun(scaledShape, blocks,
               [&](int64_t channel, int64_t begin, int64_t end) {
                 for (float &value :
                      MutableArrayRef(*weights).slice(begin, end - begin))
                   apply(value, (*factors)[channel]);
               });
    if (quantized && (!matchConstant(quantized.getZeroPoint()) ||
                      !llvm::all_of(*weights, [](float scale) {
                        return scale > 0 && std::isnormal(scale);
                      })))
      return nullptr;
    auto type = RankedTensorType::get(scaledShape, b.getF32Type());
    weight = createConstant(b, b.getLoc(), createElements(type, *weights));
    if (quantized)
      weight = quant_pattern::DequantizeOp::create(
          b, quantized.getType(), quantized.getInput(), weight,
          b.computeConstant(
              b.expand(quantized.getZeroPoint(), getSizes(scaledShape))),
          quantized.getStorage());
  }
  Value newBias = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(shape[axis], b.getF32Type()),
                     *bias));
  if (layer.hasWeightByColumns()) {
    auto sum = AddmmOp::create(b, layer.getLoc(), op->getResult(0).getType(),
                               newBias, layer.getInput(), weight, APFloat(1.0f),
                               APFloat(1.0f), OriginAttr());
    inheritAttributes(sum, layer);
    return sum;
  }
  return rebuild(b, layer, {layer.getInput(), weight, newBias},
                 getSizes(op->getResult(0)));
}

static Value mergeClamps(NNBuilder &b, Operation *op) {
  auto outer = dyn_cast<ClampOpInterface>(op);
  auto inner = getOwnSource<ClampOpInterface>(op->getOperand(0));
  if (!outer || !inner)
    return nullptr;
  auto [min, max] = outer.getBounds();
  auto [innerMin, innerMax] = inner.getBounds();
  // The outer clamp sees NaN unless the inner one has replaced it, and its own
  // replacement does not go through the inner bounds.
  std::optional<float> nanAs = getNaNAs(inner);
  if (!nanAs) {
    nanAs = getNaNAs(outer);
    if (nanAs &&
        std::clamp(*nanAs, min, max) !=
            std::clamp(std::clamp(*nanAs, innerMin, innerMax), min, max))
      return nullptr;
  }
  if (isFiniteClamp(outer))
    b.setLoc(inner.getLoc());
  return b.clamp(inner->getOperand(0), std::clamp(innerMin, min, max),
                 std::clamp(innerMax, min, max), nanAs);
}

static Value mergeSums(NNBuilder &b, Operation *op) {
  auto outer = dyn_cast<SumOp>(op);
  auto inner = getOwnSource<SumOp>(op->getOperand(0));
  if (!outer || !inner || !outer.getKeepDims() || !inner.getKeepDims())
    return nullptr;
  SmallVector<int64_t> axes;
  std::set_union(outer.getAxes().begin(), outer.getAxes().end(),
                 inner.getAxes().begin(), inner.getAxes().end(),
                 std::back_inserter(axes));
  return b.sum(inner.getInput(), axes);
}

/// A sum, of elements or of a window, that is divided by their number.
static Value findMean(NNBuilder &b, Operation *op) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (!isa<MulOp, DivOp>(op) || input.getType() != result.getType())
    return nullptr;
  std::optional<float> number = matchNumber(op->getOperand(1));
  auto dividesBy = [&](float count) {
    return number == (isa<DivOp>(op) ? count : 1 / count);
  };
  if (dividesBy(1))
    return input;
  if (auto product = getOwnSource<MulOp>(input);
      product && product.getLhs().getType() == input.getType())
    if (std::optional<float> count = matchNumber(product.getRhs());
        count && std::isnormal(*count) && dividesBy(*count))
      return product.getLhs();

  std::optional<Reduction> mean = Reduction::matchMean(result);
  if (!mean || !input.hasOneUse() || !skipReshapes(input).hasOneUse())
    return nullptr;
  Sizes sizes =
      reduceSizes(getSizes(mean->input), mean->axes, /*keepDims=*/true);
  return b.reshape(b.make<MeanOp>(sizes, mean->input, ArrayRef(mean->axes),
                                  /*keep_dims=*/true),
                   getSizes(result));
}

/// `x * (1 / y)`.
static Value mergeReciprocal(NNBuilder &b, Operation *op) {
  for (auto [x, other] : eitherWay<MulOp>(op->getResult(0)))
    if (auto quotient = getOwnSource<DivOp>(other);
        quotient && matchNumber(quotient.getLhs()) == 1 &&
        quotient.getRhs().getType() == other.getType())
      return b.binary<DivOp>(x, quotient.getRhs());
  return nullptr;
}

ArrayRef<Recomposer> qopt::getLayerMergers() {
  static constexpr Recomposer all[] = {
      mergeMovement, mergePadding,    putConstantLast, sinkPermute,
      sinkReshape,   foldIntoLayer,   mergeClamps,     mergeSums,
      findMean,      mergeReciprocal, unflattenRows};
  return all;
}
