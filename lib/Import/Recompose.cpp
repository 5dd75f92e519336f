//===- Recompose.cpp - Join raised ops into layers ------------------------===//
//
// Lowering took each layer apart. Left so, a bias or a batch norm would be
// rounded as an op of its own, and no activation would fuse.
//
//===----------------------------------------------------------------------===//

#include "Raising.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"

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
                     ArrayRef<int64_t> shape) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(RankedTensorType::get(shape, b.getF32Type()));
  return copy->getResult(0);
}

static Value withRank(NNBuilder &b, Value value, size_t rank) {
  SmallVector<int64_t> shape(getShape(value));
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return b.reshape(value, shape);
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

static Value mergeMovement(NNBuilder &b, Operation *op) {
  Value input = op->getOperand(0);
  if (auto reshape = dyn_cast<ReshapeOp>(op);
      reshape && input.getDefiningOp<ReshapeOp>())
    return b.reshape(input, getShape(reshape));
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
  if (!isArithmetic(op) && !isa<ClampOpInterface, SigmoidOp>(op))
    return nullptr;
  ArrayRef<int64_t> order, shape = getShape(op->getResult(0));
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
            : b.permute(withRank(b, operand, shape.size()), inverse));
  return b.permute(rebuild(b, op, operands, applyPermutation(shape, inverse)),
                   order);
}

/// Moves a clamp, or arithmetic on the last dimension, before the reshape of a
/// layer's result.
static Value sinkReshape(NNBuilder &b, Operation *op) {
  auto reshape = getOwnSource<ReshapeOp>(op->getOperand(0));
  if (!reshape || !getOwnSource<WeightedOpInterface>(reshape.getInput()) ||
      (!isArithmetic(op) && !isa<ClampOpInterface>(op)) ||
      op->getResult(0).getType() != reshape.getType())
    return nullptr;
  ArrayRef<int64_t> before = getShape(reshape.getInput()),
                    after = getShape(reshape);
  SmallVector<Value> operands{reshape.getInput()};
  if (isArithmetic(op)) {
    ArrayRef<int64_t> other = getShape(op->getOperand(1));
    int64_t count = llvm::product_of(other);
    if (!hasData(op->getOperand(1)) ||
        (count != 1 && (count != other.back() || count != before.back())))
      return nullptr;
    operands.push_back(b.reshape(op->getOperand(1), count));
  }
  return b.reshape(rebuild(b, op, operands, before), after);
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
  return b.make<ConvOp>(getShape(conv), pad.getInput(), conv.getWeight(),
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
                 getShape(op->getResult(0)));
}

/// Folds arithmetic with a constant for each channel into a layer's weight and
/// bias. That is all that a bias or a batch norm leaves behind.
static Value foldIntoLayer(NNBuilder &b, Operation *op) {
  auto layer = getOwnSource<WeightedOpInterface>(op->getOperand(0));
  if (!layer || !isArithmetic(op) || !isa<ConvOp, LinearOp>(layer) ||
      getOrigin(layer) || !hasData(op->getOperand(1)) ||
      op->getResult(0).getType() != layer->getResult(0).getType())
    return nullptr;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  int64_t axis = layer.getResultChannelAxis();
  Value constant = op->getOperand(1);
  SmallVector<int64_t> own(getShape(constant));
  own.insert(own.begin(), shape.size() - own.size(), 1);
  SmallVector<int64_t> channels(shape.size(), 1);
  channels[axis] = shape[axis];
  if (llvm::product_of(own) != own[axis])
    return nullptr;

  Value weight = layer.getWeight();
  auto factors = readFloats(constant, channels);
  // A quantized weight keeps its parameters, and can only gain a bias.
  bool scales = isa<MulOp, DivOp>(op);
  auto weights =
      scales ? readFloats(weight, getShape(weight)) : std::vector<float>();
  auto bias = layer.getBias() ? readFloats(layer.getBias(), shape[axis])
                              : std::vector<float>(shape[axis]);
  if (!factors || !weights || !bias)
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
    forEachRun(getShape(weight), layer.getChannelBlocks(),
               [&](int64_t channel, int64_t begin, int64_t end) {
                 for (float &value :
                      MutableArrayRef(*weights).slice(begin, end - begin))
                   apply(value, (*factors)[channel]);
               });
    weight = createConstant(
        b, b.getLoc(),
        createElements(cast<RankedTensorType>(weight.getType()), *weights));
  }
  Value newBias = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(shape[axis], b.getF32Type()),
                     *bias));
  return rebuild(b, layer, {layer.getInput(), weight, newBias}, shape);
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
  std::optional<float> number =
      isa<MulOp, DivOp>(op) ? matchNumber(op->getOperand(1)) : std::nullopt;
  Value input = op->getOperand(0);
  if (!number || input.getType() != op->getResult(0).getType())
    return nullptr;
  auto dividesBy = [&](float count) {
    return *number == (isa<DivOp>(op) ? count : 1 / count);
  };
  if (dividesBy(1))
    return input;
  if (auto product = getOwnSource<MulOp>(input);
      product && product.getLhs().getType() == input.getType())
    if (std::optional<float> count = matchNumber(product.getRhs());
        count && std::isnormal(*count) && dividesBy(*count))
      return product.getLhs();

  if (auto reshape = getOwnSource<ReshapeOp>(input))
    input = reshape.getInput();
  auto sum = getOwnSource<SumOp>(input);
  if (!sum)
    return nullptr;
  int64_t numTerms = llvm::product_of(getShape(sum.getInput())) /
                     llvm::product_of(getShape(sum));
  if (!dividesBy(numTerms))
    return nullptr;
  return b.reshape(b.make<MeanOp>(getShape(sum), sum.getInput(), sum.getAxes(),
                                  sum.getKeepDims()),
                   getShape(op->getResult(0)));
}

/// `x * sigmoid(x)`, and `x * (1 / y)`.
static Value mergeMultiplies(NNBuilder &b, Operation *op) {
  if (!isa<MulOp>(op))
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value x = op->getOperand(side), other = op->getOperand(1 - side);
    if (auto gate = getOwnSource<SigmoidOp>(other);
        gate && gate.getInput() == x)
      return b.make<SiluOp>(getShape(x), x);
    if (auto quotient = getOwnSource<DivOp>(other);
        quotient && matchNumber(quotient.getLhs()) == 1 &&
        quotient.getRhs().getType() == other.getType())
      return b.binary<DivOp>(x, quotient.getRhs());
  }
  return nullptr;
}

namespace {
/// `recompose` gives what replaces an op, or null.
struct RecomposePattern : OpInterfaceRewritePattern<LayerOpInterface> {
  using Function = Value (*)(NNBuilder &, Operation *);

  RecomposePattern(MLIRContext *context, Function recompose)
      : OpInterfaceRewritePattern(context), recompose(recompose) {}

  LogicalResult matchAndRewrite(LayerOpInterface op,
                                PatternRewriter &rewriter) const override {
    NNBuilder b(op.getLoc(), rewriter);
    Value result = recompose(b, op);
    if (result)
      rewriter.replaceOp(op, result);
    return success(result != nullptr);
  }

  Function recompose;
};
} // namespace

void qopt::populateRecomposePatterns(RewritePatternSet &patterns) {
  for (auto *function :
       {mergeMovement, mergePadding, putConstantLast, sinkPermute, sinkReshape,
        foldIntoLayer, mergeClamps, mergeSums, findMean, mergeMultiplies})
    patterns.add<RecomposePattern>(patterns.getContext(), function);
}
