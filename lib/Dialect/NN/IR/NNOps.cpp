//===- NNOps.cpp - The ops of the nn dialect -----------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNOps.cpp.inc"

static LogicalResult verifySpatialInput(Operation *op) {
  size_t rank = getShape(op->getOperand(0)).size();
  if (rank < 3 || rank > 5)
    return op->emitOpError() << "input must have a batch, channels and 1 to 3 "
                                "spatial dimensions, but has rank "
                             << rank;
  return success();
}

//===----------------------------------------------------------------------===//
// Layers with parameters
//===----------------------------------------------------------------------===//

SmallVector<Window> ConvOp::getWindows() {
  return zipWindows(getShape(getWeight()).drop_front(2), getStrides(),
                    getDilations(), getPadBegin(), getPadEnd());
}

SmallVector<int64_t> ConvOp::getChannelBlocks() {
  ArrayRef<int64_t> weight = getShape(getWeight());
  SmallVector<int64_t> blocks(weight.size(), 1);
  blocks[0] = getTransposed() ? getGroupsAttr().getInt() : weight[0];
  blocks[1] = getTransposed() ? weight[1] : 1;
  return blocks;
}

int64_t ConvOp::countMultiplyAdds() {
  // The whole weight is applied at each position of this tensor.
  Sizes sizes = getSizes(getTransposed() ? getInput() : getResult());
  sizes[1] = getWeight().getType().getNumElements();
  return getExample(*this, countElements(sizes));
}

LogicalResult ConvOp::verify() {
  if (failed(verifySpatialInput(*this)))
    return failure();
  ArrayRef<int64_t> input = getShape(getInput());
  ArrayRef<int64_t> weight = getShape(getWeight());
  size_t numSpatial = input.size() - 2;
  int64_t groups = getGroupsAttr().getInt();
  if (weight.size() != input.size())
    return emitOpError() << "weight must have the input's rank, "
                         << input.size() << ", but has " << weight.size();
  if (ShapedType::isDynamicShape(weight))
    return emitOpError("weight must have a static shape");
  if (failed(verifyList(*this, "strides", getStrides(), numSpatial, 1)) ||
      failed(verifyList(*this, "dilations", getDilations(), numSpatial, 1)) ||
      failed(verifyList(*this, "padding", getPadBegin(), numSpatial, 0)) ||
      failed(verifyList(*this, "padding", getPadEnd(), numSpatial,
                        getTransposed() ? INT32_MIN : 0)) ||
      failed(verifyList(*this, "groups", groups, 1, 1)))
    return failure();
  if (weight[0] % groups != 0)
    return emitOpError() << "cannot split " << weight[0] << " channels into "
                         << groups << " groups";
  int64_t inChannels = weight[1] * groups, outChannels = weight[0];
  if (getTransposed())
    std::swap(inChannels, outChannels);
  if (ShapedType::isStatic(input[1]) && input[1] != inChannels)
    return emitOpError() << "input must have " << inChannels
                         << " channels, but has " << input[1];
  if (getBias() && failed(verifyShape(*this, "bias", getBias(), outChannels)))
    return failure();

  SmallVector<int64_t> shape{input[0], outChannels};
  if (failed(appendWindowedSizes(*this, getWindows(), input.drop_front(2),
                                 shape, getTransposed())))
    return failure();
  return verifyResultShape(*this, shape);
}

/// The weight is a matrix whose dimension `channelAxis` counts the outputs.
static LogicalResult verifyProduct(WeightedOpInterface op, size_t channelAxis) {
  SmallVector<int64_t> shape(getShape(op.getInput()));
  if (shape.empty())
    return op.emitOpError("input must have rank 1 or more");
  SmallVector<int64_t> weight(2, shape.back());
  weight[channelAxis] = ShapedType::kDynamic;
  if (failed(verifyShape(op, "weight", op.getWeight(), weight)))
    return failure();
  shape.back() = getShape(op.getWeight())[channelAxis];
  if (op.getBias() &&
      failed(verifyShape(op, "bias", op.getBias(), shape.back())))
    return failure();
  return verifyResultShape(op, shape);
}

LogicalResult LinearOp::verify() { return verifyProduct(*this, 0); }
LogicalResult MmOp::verify() { return verifyProduct(*this, 1); }
LogicalResult AddmmOp::verify() { return verifyProduct(*this, 1); }

int64_t MatmulOp::countMultiplyAdds() {
  return getExample(*this, countElements(getSizes(getType())) *
                               getSizes(getLhs()).back());
}

LogicalResult MatmulOp::verify() { return verifyMatmul(*this); }

LogicalResult EmbeddingOp::verify() {
  if (getShape(getTable()).front() == 0)
    return emitOpError("table must have a row");
  SmallVector<int64_t> shape(getShape(getInput()));
  shape.push_back(getShape(getTable()).back());
  return verifyResultShape(*this, shape);
}

llvm::Expected<ChannelAffine> BatchNormOp::getAffineForm() {
  std::vector<ConstantData> parameters;
  for (Value parameter : getOperands().drop_front()) {
    ElementsAttr attr = matchConstant(parameter);
    if (!attr)
      return makeError("its parameters are not constants");
    llvm::Expected<ConstantData> data = ConstantData::read(attr);
    if (!data)
      return data.takeError();
    parameters.push_back(std::move(*data));
  }

  ChannelAffine affine;
  double epsilon = getEpsilonAttr().getValueAsDouble();
  for (auto [mean, variance, weight, bias] : llvm::zip(
           parameters[0].getValues<float>(), parameters[1].getValues<float>(),
           parameters[2].getValues<float>(),
           parameters[3].getValues<float>())) {
    affine.factors.push_back(weight / std::sqrt(variance + epsilon));
    affine.offsets.push_back(bias - mean * affine.factors.back());
  }
  return affine;
}

LogicalResult BatchNormOp::verify() {
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.size() < 2)
    return emitOpError("input must have a batch and channels");
  return success(
      succeeded(verifyShape(*this, "mean", getMean(), shape[1])) &&
      succeeded(verifyShape(*this, "variance", getVariance(), shape[1])) &&
      succeeded(verifyShape(*this, "weight", getWeight(), shape[1])) &&
      succeeded(verifyShape(*this, "bias", getBias(), shape[1])) &&
      succeeded(verifyResultShape(*this, shape)));
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

std::pair<float, float> ReluOp::getBounds() {
  return {0.0f, std::numeric_limits<float>::infinity()};
}

std::pair<float, float> HardtanhOp::getBounds() {
  return {getMin().convertToFloat(), getMax().convertToFloat()};
}

LogicalResult HardtanhOp::verify() {
  auto [min, max] = getBounds();
  if (min <= max)
    return success();
  return emitOpError() << "min must not exceed max, but they are " << min
                       << " and " << max;
}

//===----------------------------------------------------------------------===//
// Pools and reductions
//===----------------------------------------------------------------------===//

template <typename PoolOp>
static SmallVector<Window> getPoolWindows(PoolOp op,
                                          ArrayRef<int64_t> dilations) {
  SmallVector<Window> windows =
      zipWindows(op.getKernel(), op.getStrides(), dilations, op.getPadding(),
                 op.getPadding());
  for (auto [window, size] :
       llvm::zip(windows, getShape(op.getInput()).drop_front(2)))
    if (op.getCeilMode())
      window = window.roundedUp(size);
  return windows;
}

template <typename PoolOp>
static LogicalResult verifyPool(PoolOp op) {
  ArrayRef<int64_t> input = getShape(op.getInput());
  size_t numSpatial = input.size() - 2;
  if (failed(verifyList(op, "kernel", op.getKernel(), numSpatial, 1)) ||
      failed(verifyList(op, "strides", op.getStrides(), numSpatial, 1)) ||
      failed(verifyList(op, "padding", op.getPadding(), numSpatial, 0)))
    return failure();
  for (auto [padding, size] : llvm::zip(op.getPadding(), op.getKernel()))
    if (padding > size / 2)
      return op.emitOpError() << "padding " << padding
                              << " exceeds half of the kernel, " << size;

  SmallVector<int64_t> shape(input.take_front(2));
  if (failed(
          appendWindowedSizes(op, op.getWindows(), input.drop_front(2), shape)))
    return failure();
  return verifyResultShape(op, shape);
}

SmallVector<Window> MaxPoolOp::getWindows() {
  return getPoolWindows(*this, getDilations());
}

LogicalResult MaxPoolOp::verify() {
  if (failed(verifySpatialInput(*this)) ||
      failed(verifyList(*this, "dilations", getDilations(),
                        getShape(getInput()).size() - 2, 1)))
    return failure();
  return verifyPool(*this);
}

SmallVector<Window> AvgPoolOp::getWindows() {
  return getPoolWindows(*this, /*dilations=*/{});
}

SmallVector<Span> AvgPoolOp::getSpans(unsigned spatialDim) {
  Window window = getWindows()[spatialDim];
  int64_t size = getShape(getInput())[2 + spatialDim];
  SmallVector<Span> spans;
  for (int64_t i = 0; i < window.getOutputSize(size); ++i) {
    int64_t paddedBegin = i * window.stride - window.padBegin;
    int64_t paddedEnd =
        std::min(paddedBegin + window.size, size + getPadding()[spatialDim]);
    int64_t begin = std::max<int64_t>(paddedBegin, 0);
    int64_t end = std::min(paddedEnd, size);
    spans.push_back(
        {begin, end,
         getCountIncludePad() ? paddedEnd - paddedBegin : end - begin});
  }
  return spans;
}

LogicalResult AvgPoolOp::verify() {
  return failed(verifySpatialInput(*this)) ? failure() : verifyPool(*this);
}

bool AdaptiveAvgPoolOp::isGlobal() {
  return llvm::all_of(getType().getShape().drop_front(2),
                      [](int64_t size) { return size == 1; });
}

LogicalResult AdaptiveAvgPoolOp::verify() {
  if (failed(verifySpatialInput(*this)))
    return failure();
  ArrayRef<int64_t> input = getShape(getInput());
  SmallVector<int64_t> shape(input.take_front(2));
  shape.resize(input.size(), ShapedType::kDynamic);
  if (failed(verifyResultShape(*this, shape)))
    return failure();
  if (llvm::is_contained(input.drop_front(2), 0) ||
      llvm::is_contained(getType().getShape().drop_front(2), 0))
    return emitOpError("spatial sizes must not be 0");
  return success();
}

LogicalResult SoftmaxOp::verify() {
  return verifyAxis(*this, getAxisAttr().getInt());
}

LogicalResult ResizeBilinearOp::verify() {
  ArrayRef<int64_t> input = getShape(getInput());
  if (input.size() != 4 || llvm::is_contained(input.take_back(2), 0))
    return emitOpError("input must be N x C x H x W, with rows and columns");
  if (std::optional<ArrayRef<float>> steps = getSteps();
      steps && (steps->size() != 2 || !llvm::all_of(*steps, [](float step) {
                  return step > 0 && std::isfinite(step);
                })))
    return emitOpError("steps must be 2 positive numbers");
  return verifyResultShape(
      *this, {input[0], input[1], ShapedType::kDynamic, ShapedType::kDynamic});
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() { return verifyReshape(*this); }

/// Whether `from`, aligned at the end, can be repeated to `to`.
static bool broadcastsTo(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return from.size() <= to.size() &&
         llvm::all_of_zip(
             from, to.take_back(from.size()), [](int64_t x, int64_t y) {
               return x == 1 || x == y || ShapedType::isDynamicShape({x, y});
             });
}

static LogicalResult verifyBroadcastsTo(Operation *op, StringRef what,
                                        Value value, ArrayRef<int64_t> shape) {
  if (broadcastsTo(getShape(value), shape))
    return success();
  return op->emitOpError() << what << " of shape "
                           << formatShape(getShape(value))
                           << " does not broadcast to " << formatShape(shape);
}

LogicalResult ExpandOp::verify() {
  return verifyBroadcastsTo(*this, "input", getInput(), getType().getShape());
}

LogicalResult SizeOp::verify() {
  if (getMap().getNumDims() != 0 || getMap().getNumResults() != 1)
    return emitOpError("needs a map of symbols alone, with one result");
  return success();
}

LogicalResult PermuteOp::verify() {
  return verifyPermutation(*this, getPermutation());
}

LogicalResult CatOp::verify() {
  return verifyConcatenation(*this, getAxisAttr().getInt());
}

LogicalResult PadOp::verify() {
  return verifyPadding(*this, getPadBegin(), getPadEnd());
}

LogicalResult SliceOp::verify() {
  return verifySlice(*this, getOffsets(), getStrides());
}

//===----------------------------------------------------------------------===//
// Norms and attention
//===----------------------------------------------------------------------===//

static LogicalResult verifyRowNorm(Operation *op) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  if (shape.empty() || op->getNumOperands() > 3)
    return op->emitOpError("needs rank 1 or more, and at most 2 parameters");
  for (Value parameter : op->getOperands().drop_front())
    if (failed(verifyShape(op, "each parameter", parameter, shape.back())))
      return failure();
  return verifyResultShape(op, shape);
}

LogicalResult LayerNormOp::verify() { return verifyRowNorm(*this); }
LogicalResult RmsNormOp::verify() { return verifyRowNorm(*this); }

LogicalResult RotaryOp::verify() {
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.empty() || shape.back() < 0 || shape.back() % 2 != 0)
    return emitOpError("input must end in a static, even dimension");
  for (Value table : {getCos(), getSin()}) {
    if (getShape(table).size() != shape.size() ||
        getShape(table).back() != shape.back())
      return emitOpError(
          "cos and sin must have the input's rank and last dimension");
    if (failed(verifyBroadcastsTo(*this, "a table", table, shape)))
      return failure();
  }
  return verifyResultShape(*this, shape);
}

SmallVector<int64_t> AttentionOp::getOrder(int64_t tensor) {
  if (llvm::is_contained(getTokensFirst(), tensor))
    return {0, 2, 1, 3};
  return {0, 1, 2, 3};
}

Sizes AttentionOp::getHeadsFirstSizes(int64_t tensor) {
  Sizes sizes = getSizes(tensor == 3 ? getResult() : getOperand(tensor));
  return Sizes(applyPermutation(ArrayRef(sizes), getOrder(tensor)));
}

int64_t AttentionOp::countMultiplyAdds() {
  Sizes sizes = getHeadsFirstSizes(0), value = getHeadsFirstSizes(2);
  sizes.back() = (sizes.back() + value[3]) * value[2];
  return getExample(*this, countElements(sizes));
}

LogicalResult AttentionOp::verify() {
  auto hasRank4 = [](Type type) {
    return cast<ShapedType>(type).getRank() == 4;
  };
  if (!llvm::all_of(getOperandTypes(), hasRank4) || !hasRank4(getType()))
    return emitOpError("needs tensors of rank 4");
  if (llvm::any_of(getTokensFirst(), [](int64_t i) { return i < 0 || i > 3; }))
    return emitOpError("tokens_first must hold numbers from 0 to 3");

  auto query = applyPermutation(getShape(getQuery()), getOrder(0));
  auto key = applyPermutation(getShape(getKey()), getOrder(1));
  int64_t depth = getShape(getValue()).back();
  if (query[1] < 1 || key[1] < 1 || query[1] % key[1] != 0)
    return emitOpError(
        "the query's heads must be a static multiple of the key's");
  auto arrange = [&](int64_t tensor, ArrayRef<int64_t> shape) {
    return applyPermutation(shape, getOrder(tensor));
  };
  return success(
      succeeded(
          verifyShape(*this, "key", getKey(),
                      arrange(1, {query[0], key[1], key[2], query[3]}))) &&
      succeeded(verifyShape(*this, "value", getValue(),
                            arrange(2, {query[0], key[1], key[2], depth}))) &&
      succeeded(verifyResultShape(
          *this, arrange(3, {query[0], query[1], query[2], depth}))) &&
      (!getMask() ||
       succeeded(verifyBroadcastsTo(*this, "mask", getMask(),
                                    {query[0], query[1], query[2], key[2]}))));
}
