//===- WeightLowering.cpp - The filter and bias of a node -----------------===//

#include "NodeLowering.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;
using llvm::Error;
using llvm::Expected;

namespace {
/// A weight becomes a filter by taking the shape `view`, being permuted by
/// `order`, and taking the shape `filter`.
struct FilterLayout {
  explicit FilterLayout(nn::WeightedOpInterface layer);

  SmallVector<int64_t> view, order, filter;
};
} // namespace

FilterLayout::FilterLayout(nn::WeightedOpInterface layer)
    : view(getShape(layer.getWeight())) {
  auto conv = dyn_cast<nn::ConvOp>(*layer);
  bool isTransposed = conv && conv.getTransposed();
  if (isTransposed) {
    view.front() /= conv.getGroups();
    view.insert(view.begin(), conv.getGroups());
  }
  order = conv || isa<nn::LinearOp>(layer) ? getChannelsLastOrder(view.size())
                                           : SmallVector<int64_t>{1, 0};
  // The taps of a depth become channels.
  bool hasDepth = conv && conv.getWindows().size() == 3;
  if (hasDepth)
    std::rotate(order.end() - 4, order.end() - 3, order.end() - 1);
  filter = applyPermutation(view, order);
  if (hasDepth) {
    int64_t channels = filter.pop_back_val();
    filter.back() *= channels;
  }
  if (isTransposed) {
    filter[1] *= filter[0];
    filter.erase(filter.begin());
  }
  if (filter.size() == 3)
    filter.insert(filter.begin() + 1, 1); // A 1-D convolution has one row.
}

template <typename T>
static Expected<ElementsAttr> multiply(ElementsAttr attr, T factor) {
  if (factor == 1)
    return attr;
  Expected<ConstantData> data = ConstantData::read(attr);
  if (!data)
    return data.takeError();
  std::vector<T> values = data->getValues<T>().vec();
  for (T &value : values)
    value *= factor;
  return createElements(cast<RankedTensorType>(attr.getType()), values);
}

/// Repeats the values of `from` blocks until there is one for each of `to`.
template <typename T>
static std::vector<T> spread(const std::vector<T> &values,
                             ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  std::vector<T> result(llvm::product_of(to));
  if (values.size() == 1)
    llvm::fill(result, values.front());
  else
    forEachRun(to, from, [&](int64_t block, int64_t begin, int64_t end) {
      std::fill(result.begin() + begin, result.begin() + end, values[block]);
    });
  return result;
}

static bool isDepthwise(nn::WeightedOpInterface layer) {
  auto conv = dyn_cast<nn::ConvOp>(*layer);
  return conv && !conv.getTransposed() &&
         getShape(conv.getWeight())[0] == conv.getGroupsAttr().getInt() &&
         getShape(conv.getWeight())[1] == 1;
}

/// With AVX but not AVX2, XNNPACK's depthwise kernels add two products in 16
/// bits, which overflows only if all four factors are -128.
static Error checkDepthwisePairs(Value integers) {
  Expected<ElementsAttr> attr = evaluateConstantData(integers);
  Expected<ConstantData> data =
      attr ? ConstantData::read(*attr) : attr.takeError();
  if (!data)
    return data.takeError();
  int64_t taps = llvm::product_of(getShape(integers).drop_front());
  for (ArrayRef<int8_t> rest = data->getValues<int8_t>(); !rest.empty();
       rest = rest.drop_front(taps))
    if (llvm::count(rest.take_front(taps), INT8_MIN) > 1)
      return makeError("XNNPACK may overflow on a depthwise filter that holds "
                       "-128 twice; give its weights the range -127 to 127");
  return Error::success();
}

/// What the integers of a weight are multiplied by. Its scales take in the rest
/// of the layer's factor.
static int8_t getIntegerFactor(const Node &node,
                               nn::WeightedOpInterface layer) {
  StorageAttr storage =
      layer.getWeight().getDefiningOp<DequantizeOp>().getStorage();
  int8_t factor = node.quantize ? getHeadroom(storage) : 1;
  // See `checkDepthwisePairs`.
  if (factor > 1 && storage.getMin() * factor == INT8_MIN && isDepthwise(layer))
    factor /= 2;
  return static_cast<int8_t>(layer.getFactors().first < 0 ? -factor : factor);
}
Expected<Type>
NodeLowering::getFilterElementType(nn::WeightedOpInterface layer) {
  Expected<Encoding> encoding = getEncoding(layer.getWeight().getDefiningOp());
  if (!encoding)
    return encoding.takeError();
  auto &[params, storage] = *encoding;
  float alpha = layer.getFactors().first;
  int8_t factor = getIntegerFactor(node, layer);
  for (float &scale : params.scales)
    scale *= alpha / factor;
  if (storage.isFloat()) {
    if (alpha < 0 ||
        llvm::any_of(params.scales, [](float s) { return s != 1; }))
      return makeError("XNNPACK cannot scale an f16 weight");
    return storage.getElementType();
  }
  if (alpha < 0 && storage.getMin() != -storage.getMax())
    return makeError("a negative alpha needs weights whose range is symmetric");

  // A matrix may also have groups along its other dimension.
  SmallVector<int64_t> blocks = layer.getChannelBlocks();
  int64_t channels = llvm::product_of(blocks);
  size_t groupAxis = isa<nn::LinearOp>(layer) ? 1 : 0;
  if (params.shape.size() == 2)
    blocks[groupAxis] = params.shape[groupAxis];
  for (auto [given, needed] : llvm::zip(params.shape, blocks))
    if (needed % given != 0)
      return makeError("XNNPACK needs weights scaled by tensor, by output "
                       "channel, or in groups within one");
  std::vector<float> scales = spread(params.scales, params.shape, blocks);
  std::vector<int32_t> zeroPoints =
      spread(params.zeroPoints, params.shape, blocks);

  unsigned flags = storage.isSigned() ? quant::QuantizationFlags::Signed : 0;
  auto groups = static_cast<int64_t>(scales.size()) / channels;
  if (groups == 1)
    return quant::UniformQuantizedPerAxisType::get(
        flags, storage.getElementType(), builder.getF32Type(),
        SmallVector<double>(scales.begin(), scales.end()),
        SmallVector<int64_t>(zeroPoints.begin(), zeroPoints.end()),
        /*quantizedDimension=*/0, storage.getMin() * std::abs(int64_t{factor}),
        storage.getMax() * std::abs(int64_t{factor}));

  if (llvm::any_of(zeroPoints, [](int32_t z) { return z != 0; }))
    return makeError("XNNPACK needs symmetric weights, with zero point 0");
  auto type = RankedTensorType::get({channels, groups}, builder.getF32Type());
  std::vector<char> byChannel =
      permuteBytes({reinterpret_cast<const char *>(scales.data()),
                    scales.size() * sizeof(float)},
                   sizeof(float), blocks, FilterLayout(layer).order);
  return quant::UniformQuantizedSubChannelType::get(
      flags, storage.getElementType(), builder.getF32Type(),
      DenseElementsAttr::getFromRawBuffer(type, byChannel),
      cast<DenseElementsAttr>(
          builder.getZeroAttr(type.clone(storage.getElementType()))),
      /*quantizedDimensions=*/{0, 1},
      /*blockSizes=*/{1, layer.getReductionSize() / groups}, storage.getMin(),
      storage.getMax());
}

Error NodeLowering::lowerFilter(nn::WeightedOpInterface layer) {
  Value weight = layer.getWeight();
  FilterLayout layout(layer);
  if (operands.isPerPixel)
    layout.filter = {layout.filter.front(), layout.filter.back()};
  float alpha = layer.getFactors().first;
  if (node.weightIsInput) {
    if (layer.getFactors() != std::pair(1.0f, 1.0f))
      return makeError("XNNPACK cannot scale a weight that is an input");
    operands.filter =
        lookUpInput(weight, cast<RankedTensorType>(weight.getType()));
    if (!isIdentityPermutation(layout.order))
      operands.filter = TransposeOp::create(builder, weight.getLoc(),
                                            operands.filter, layout.order);
    return Error::success();
  }

  Type elementType = builder.getF32Type();
  bool isFloat = node.precision == Precision::Float;
  if (!isFloat) {
    if (Error error = getFilterElementType(layer).moveInto(elementType))
      return error;
    weight = weight.getDefiningOp<DequantizeOp>().getInput();
  }
  if (node.quantize && !operands.hasUnboundScales && isDepthwise(layer))
    if (Error error = checkDepthwisePairs(weight))
      return error;
  Expected<ElementsAttr> data =
      isTrial ? cast<ElementsAttr>(builder.getZeroAttr(
                    cast<ShapedType>(weight.getType()).clone(layout.filter)))
              : evaluateConstantData(weight);
  auto transform = [&](auto step) {
    if (data && !isTrial)
      data = step(*data);
  };
  transform([&](ElementsAttr x) { return reshapeElements(x, layout.view); });
  transform([&](ElementsAttr x) { return permuteElements(x, layout.order); });
  transform([&](ElementsAttr x) { return reshapeElements(x, layout.filter); });
  transform([&](ElementsAttr x) {
    return isFloat ? multiply(x, alpha)
                   : multiply(x, getIntegerFactor(node, layer));
  });
  if (!data)
    return data.takeError();
  operands.filter = createConstant(*data, elementType);
  return Error::success();
}

Error NodeLowering::lowerBias(nn::WeightedOpInterface layer) {
  Value bias = layer.getBias();
  float beta = layer.getFactors().second;
  if (!bias || beta == 0)
    return Error::success();
  auto type = cast<RankedTensorType>(bias.getType());
  if (!isConstantData(bias)) {
    operands.bias = lookUpInput(bias, type);
    return Error::success();
  }

  // A limit depends on an integer bias, so even a trial reads it once it can.
  bool isInteger = node.quantize != nullptr;
  Expected<ElementsAttr> attr = isInteger && !operands.hasUnboundScales
                                    ? evaluateConstantData(bias)
                                    : readConstant(bias);
  if (attr)
    attr = multiply(*attr, beta);
  if (!attr)
    return attr.takeError();
  if (!isInteger) {
    operands.bias = createConstant(*attr, builder.getF32Type());
    return Error::success();
  }

  Expected<ConstantData> data = ConstantData::read(*attr);
  if (!data)
    return data.takeError();
  Expected<FilterScales> filter = FilterScales::read(operands.filter);
  if (!filter)
    return filter.takeError();
  auto input = cast<quant::UniformQuantizedType>(
      getElementTypeOrSelf(operands.inputs.front()));
  // What saturates here is refused by the op's limit on the bias.
  std::vector<int32_t> integers;
  for (auto [real, scale] : llvm::zip(data->getValues<float>(), filter->scales))
    integers.push_back(static_cast<int32_t>(std::fmax(
        -INT32_MAX, std::fmin(std::nearbyint(real / (input.getScale() * scale)),
                              INT32_MAX))));
  operands.bias =
      createConstant(createElements(type.clone(builder.getI32Type()), integers),
                     builder.getI32Type());
  return Error::success();
}
