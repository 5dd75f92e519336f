//===- LowerLayers.cpp - Layers with weights, in integers -----------------===//

#include "Lowering.h"

#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
class LayerLowering {
public:
  LayerLowering(NNBuilder &b, const IntegerBuilder &target,
                nn::WeightedOpInterface layer)
      : b(b), target(target), layer(layer), conv(dyn_cast<nn::ConvOp>(*layer)),
        sizes(getSizes(layer->getResult(0))),
        axis(layer.getResultChannelAxis()) {}

  /// Returns false unless it is symmetric bytes.
  bool readWeight(bool keepsEncodings);
  Value lowerStatic(const Bytes &input, const Destination &to);
  Value lowerToFloats();

private:
  Value undoTransposition(Value bytes);
  Value spread(Value input, int32_t zeroPoint,
               SmallVectorImpl<Window> &windows);
  Value contract(Value input, int32_t zeroPoint, Value bias);
  Value padWithZeroPoints(Value input, Value zeroPoints);
  /// A value for each channel, along the result's dimension of those.
  Value alongChannels(Value values);
  std::optional<std::vector<float>> readBias();

  NNBuilder &b;
  const IntegerBuilder &target;
  nn::WeightedOpInterface layer;
  nn::ConvOp conv;
  Sizes sizes;
  int64_t axis;
  SmallVector<Window> windows;
  IntegerWeight weight;
  /// `channels x groups`.
  Value scales;
  int64_t channels = 0, groups = 1;
};
} // namespace

/// The weight of the plain convolution that computes the same.
Value LayerLowering::undoTransposition(Value bytes) {
  Sizes shape = getSizes(bytes);
  auto count = static_cast<int64_t>(conv.getGroups());
  Size inputs = shape[0].getDim() / count;
  auto kernel = llvm::to_vector(
      llvm::seq<int64_t>(2, static_cast<int64_t>(shape.size())));
  bytes = b.reshape(
      b.make<nn::ReverseOp>(shape, bytes, ArrayRef(kernel)),
      {count, inputs, shape[1], countElements(ArrayRef(shape).drop_front(2))});
  shape[0] = std::exchange(shape[1], inputs) * count;
  return b.reshape(b.permute(bytes, {0, 2, 1, 3}), shape);
}

bool LayerLowering::readWeight(bool keepsEncodings) {
  auto op = layer.getWeight().getDefiningOp<DequantizeOp>();
  if (!op || !isConstantData(op) ||
      op.getStorage().getKind() != StorageKind::I8)
    return false;
  auto data = llvm::expectedToOptional(evaluateConstantData(op.getInput()));
  auto params = llvm::expectedToOptional(
      BlockQParams::read(op.getScale(), op.getZeroPoint(), op.getStorage()));
  // So many products cannot overflow their sum.
  constexpr int64_t maxDepth = INT32_MAX / (2 * 255 * 128);
  if (!data || !params || data->empty() ||
      layer.getReductionSize() > maxDepth ||
      !llvm::all_of(params->zeroPoints, [](int32_t zero) { return zero == 0; }))
    return false;

  SmallVector<int64_t> blocks = layer.getChannelBlocks();
  channels = llvm::product_of(blocks);
  scales = b.withRank(op.getScale(), blocks.size());
  weight.bytes = createConstant(b, op.getInput().getLoc(), *data);
  if (conv) {
    windows = conv.getWindows();
    if (params->scales.size() != 1 && getShape(scales) != ArrayRef(blocks))
      return false;
    scales = b.reshape(scales, {countElements(getSizes(scales)), 1});
    if (conv.getTransposed())
      weight.bytes = undoTransposition(weight.bytes);
  } else if (layer.hasWeightByColumns()) {
    weight.bytes = b.transpose(weight.bytes);
    scales = b.transpose(scales);
  }
  groups = getShape(scales)[1];
  if ((groups != 1 && !target.takesDynamicLayers()) ||
      !llvm::is_contained({int64_t(1), channels}, getShape(scales)[0]))
    return false;
  scales = b.computeConstant(b.expand(scales, {channels, groups}));
  if (auto all = readFloats(scales, {channels, groups});
      all && keepsEncodings && groups == 1)
    weight.scales.assign(all->begin(), all->end());
  return matchConstant(weight.bytes) && matchConstant(scales);
}

/// Puts the zero point between the elements of a transposed convolution's
/// input, and makes the windows those of a plain one.
Value LayerLowering::spread(Value input, int32_t zeroPoint,
                            SmallVectorImpl<Window> &plain) {
  for (auto [dim, window] : llvm::enumerate(plain)) {
    Sizes shape = getSizes(input);
    Size rows = countElements(ArrayRef(shape).take_front(3 + dim));
    input = b.reshape(
        input, {rows, 1, countElements(ArrayRef(shape).drop_front(3 + dim))});
    input =
        target.pad(b, input, {0, 0, 0}, {0, window.stride - 1, 0}, zeroPoint);
    shape[2 + dim] = shape[2 + dim] * window.stride;
    input = b.reshape(input, shape);

    int64_t before = window.getExtent() - 1 - window.padBegin;
    int64_t after = window.getExtent() - window.stride - window.padEnd;
    Sizes offsets(shape.size());
    offsets[2 + dim] = -std::min<int64_t>(before, 0);
    shape[2 + dim] =
        shape[2 + dim] - offsets[2 + dim] + std::min<int64_t>(after, 0);
    input = b.slice(input, offsets, shape);
    window = {window.size, 1, window.dilation, std::max<int64_t>(before, 0),
              std::max<int64_t>(after, 0)};
  }
  return input;
}

/// With several groups of scales, the result has those before its channels.
Value LayerLowering::contract(Value input, int32_t zeroPoint, Value bias) {
  if (conv) {
    if (conv.getTransposed())
      input = spread(input, zeroPoint, windows);
    return target.convolve(b, input, zeroPoint, weight, bias, windows,
                           static_cast<int64_t>(conv.getGroups()));
  }
  Size rows = countElements(ArrayRef(sizes).drop_back());
  int64_t depth = getShape(weight.bytes)[1];
  if (groups == 1)
    return b.reshape(target.multiply(b, b.reshape(input, {rows, depth}),
                                     zeroPoint, weight, bias),
                     sizes);
  Value bytes = b.reshape(weight.bytes, {channels, groups, depth / groups});
  bytes = b.reshape(b.permute(bytes, {1, 0, 2}),
                    {groups * channels, depth / groups, 1});
  Sizes apart = sizes;
  apart.insert(apart.end() - 1, groups);
  return b.reshape(target.convolve(b, b.reshape(input, {rows, depth, 1}),
                                   zeroPoint, {bytes}, bias, Window(), groups),
                   apart);
}

Value LayerLowering::alongChannels(Value values) {
  Sizes shape(sizes.size() - axis, 1);
  shape.front() = channels;
  return b.reshape(values, shape);
}

std::optional<std::vector<float>> LayerLowering::readBias() {
  float beta = layer.getFactors().second;
  if (!layer.getBias() || beta == 0)
    return std::vector<float>(channels);
  std::optional<std::vector<float>> bias =
      readFloats(layer.getBias(), channels);
  for (float &value : bias ? MutableArrayRef(*bias) : MutableArrayRef<float>())
    value *= beta;
  return bias;
}

Value LayerLowering::lowerStatic(const Bytes &input, const Destination &to) {
  std::optional<std::vector<float>> bias = readBias();
  std::optional<std::vector<float>> own =
      readFloats(scales, {channels, groups});
  if (!bias || !own || groups != 1)
    return nullptr;
  SmallVector<double> units;
  std::vector<int32_t> steps;
  for (auto [scale, offset] : llvm::zip(*own, *bias)) {
    units.push_back(input.scale * scale * layer.getFactors().first);
    double count = std::rint(offset / units.back());
    // The bias is rounded to a unit, which must then be less than a step.
    if (!(std::abs(count) <= INT32_MAX / 2) || units.back() > to.scale)
      return nullptr;
    steps.push_back(static_cast<int32_t>(count));
  }
  std::optional<Rescaling> how = to.getRescaling(
      ArrayRef(units).take_front(llvm::all_equal(units) ? 1 : channels));
  if (!how)
    return nullptr;
  how->axis = axis;
  Value integers = createConstant(
      b, b.getLoc(),
      createElements(RankedTensorType::get(channels, b.getI32Type()), steps));
  return target.rescale(b, contract(input.value, input.zeroPoint, integers),
                        *how);
}

/// Each image has its own zero point, so the windows cannot pad with one.
Value LayerLowering::padWithZeroPoints(Value input, Value zeroPoints) {
  Sizes padded = getSizes(input);
  SmallVector<Value> offsets(2, nn::createSize(b, b.getLoc(), 0));
  for (auto [size, window] : llvm::zip(llvm::drop_begin(padded, 2), windows)) {
    offsets.push_back(nn::createSize(b, b.getLoc(), window.padBegin));
    size = size + (std::exchange(window.padBegin, 0) +
                   std::exchange(window.padEnd, 0));
  }
  if (padded == getSizes(input))
    return input;
  SmallVector<Value> strides(offsets.size(), nn::createSize(b, b.getLoc(), 1));
  return b.make<nn::UpdateSliceOp>(padded, b.convert(zeroPoints, b.getI8Type()),
                                   input, offsets, strides);
}

Value LayerLowering::lowerToFloats() {
  auto op = layer.getInput().getDefiningOp<DequantizeOp>();
  if (!op || op.getStorage().getKind() != StorageKind::I8)
    return nullptr;
  // One set of parameters must cover all that a sum reads.
  Value scale = op.getScale(), zeroPoints = op.getZeroPoint(),
        input = op.getInput();
  bool isPointwise = llvm::all_of(windows, [](const Window &window) {
    return window.size == 1 && window.stride == 1 &&
           window.padBegin + window.padEnd == 0;
  });
  for (auto [dim, count, size] : llvm::enumerate(
           getSizes(b.withRank(scale, sizes.size())), getSizes(input)))
    if (count != 1 && (count != size || static_cast<int64_t>(dim) == axis ||
                       (dim != 0 && !isPointwise)))
      return nullptr;

  Value sums;
  if (std::optional<Bytes> fixed = Bytes::match(op)) {
    sums = contract(input, fixed->zeroPoint, nullptr);
  } else if (target.takesDynamicLayers() && !(conv && conv.getTransposed())) {
    // The zero point's share is its product with the sum of the weights.
    Size run =
        countElements(getSizes(weight.bytes)).getDim() / (channels * groups);
    Value totals =
        b.sum(b.convert(b.reshape(weight.bytes, {channels, groups, run}),
                        b.getI32Type()),
              2);
    totals = b.transpose(b.reshape(totals, {channels, groups}));
    sums = contract(padWithZeroPoints(input, zeroPoints), 0, nullptr);
    if (groups != 1 && !getShape(zeroPoints).empty()) {
      Sizes rows = getSizes(zeroPoints);
      rows.push_back(1);
      zeroPoints = b.reshape(zeroPoints, rows);
    }
    sums = b.binary<nn::SubOp>(
        sums, b.binary<nn::MulOp>(
                  zeroPoints, groups == 1 ? alongChannels(totals) : totals));
  } else {
    return nullptr;
  }

  auto [alpha, beta] = layer.getFactors();
  Value factors = b.binary<nn::MulOp>(b.transpose(scales), b.number(alpha));
  Value result =
      b.binary<nn::MulOp>(b.convert(sums, b.getF32Type()),
                          groups == 1 ? alongChannels(factors) : factors);
  if (groups != 1)
    result = b.reshape(b.sum(result, axis), sizes);
  result = b.binary<nn::MulOp>(result, scale);
  if (!layer.getBias() || beta == 0)
    return result;
  Value bias = alongChannels(layer.getBias());
  return b.binary<nn::AddOp>(
      result, beta == 1 ? bias : b.binary<nn::MulOp>(bias, b.number(beta)));
}

Value qopt::lowerLayer(NNBuilder &b, const IntegerBuilder &target,
                       nn::WeightedOpInterface layer,
                       std::optional<Destination> &to, bool keepsEncodings) {
  LayerLowering lowering(b, target, layer);
  if (!layer.getInput().getDefiningOp<DequantizeOp>() ||
      !lowering.readWeight(keepsEncodings))
    return nullptr;
  std::optional<Bytes> input = Bytes::match(layer.getInput());
  if (Value bytes = input && to ? lowering.lowerStatic(*input, *to) : nullptr)
    return bytes;
  to.reset();
  return lowering.lowerToFloats();
}
