//===- RaiseTosaLayers.cpp - TOSA's layers --------------------------------===//

#include "Import/Raise/Integers.h"
#include "RaiseTosa.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::qopt;

/// A resize gets a table of places with this many entries at most.
static constexpr int64_t maxResized = 1 << 20;

static Value rotate(NNBuilder &b, Value value, bool toChannelsFirst) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(getShape(value).size()));
  std::rotate(order.begin() + 1,
              toChannelsFirst ? order.end() - 1 : order.begin() + 2,
              order.end());
  return b.permute(value, order);
}

static SmallVector<Window> getWindows(ArrayRef<int64_t> kernel,
                                      ArrayRef<int64_t> strides,
                                      ArrayRef<int64_t> dilations,
                                      ArrayRef<int64_t> padding) {
  auto [before, after] = splitPadding(padding);
  return zipWindows(kernel, strides, dilations, before, after);
}

namespace {
class LayerRaiser {
public:
  explicit LayerRaiser(Raiser &b) : b(b) {}

  Value raise(tosa::MatMulOp op);
  template <typename ConvOp>
  Value raiseConv(ConvOp op);
  Value raise(tosa::MaxPool2dOp op);
  Value raise(tosa::AvgPool2dOp op);
  Value raise(tosa::ResizeOp op);

private:
  /// Bytes become floats, and `units` gains their scale.
  Value readFactor(Value operand, Value zeroPoint);

  template <typename PoolOp>
  Value pool(PoolOp op, Value input, NNBuilder::Pool kind,
             std::optional<float> nanAs = std::nullopt) {
    Value pooled =
        b.pool(rotate(b, input, /*toChannelsFirst=*/true),
               getWindows(op.getKernel(), op.getStride(), {}, op.getPad()),
               kind, nanAs);
    return pooled ? rotate(b, pooled, /*toChannelsFirst=*/false) : nullptr;
  }

  Raiser &b;
  float units = 1;
};
} // namespace

Value LayerRaiser::readFactor(Value operand, Value zeroPoint) {
  Value tensor = b.read(operand);
  if (isa<FloatType>(getElementTypeOrSelf(operand)))
    return tensor;
  std::optional<int64_t> zero = matchInteger(b.read(zeroPoint));
  if (!zero || !getElementTypeOrSelf(tensor).isInteger(8))
    return nullptr;
  b.isApproximate = true;
  Dequantized result = dequantize(b, tensor, *zero);
  units *= result.scale;
  return result.floats;
}

Value LayerRaiser::raise(tosa::MatMulOp op) {
  Value lhs = readFactor(op.getA(), op.getAZp());
  Value rhs = readFactor(op.getB(), op.getBZp());
  return lhs && rhs ? scale(b, b.matmul(lhs, rhs), 1 / units) : nullptr;
}

template <typename ConvOp>
Value LayerRaiser::raiseConv(ConvOp op) {
  Value input = readFactor(op.getInput(), op.getInputZp());
  Value weight = readFactor(op.getWeight(), op.getWeightZp());
  if (!input || !weight || ShapedType::isDynamicShape(getShape(weight)))
    return nullptr;
  input = rotate(b, input, /*toChannelsFirst=*/true);
  int64_t groups = 1;
  Value result;
  if constexpr (std::is_same_v<ConvOp, tosa::TransposeConv2DOp>) {
    // Its padding extends the result, where nn's is cut from it.
    weight = b.permute(weight, {3, 0, 1, 2});
    auto cut = llvm::map_to_vector(op.getOutPad(), std::negate<>());
    SmallVector<int64_t> before(4);
    for (size_t dim : {0, 1}) {
      before[2 + dim] = -std::min<int64_t>(cut[2 * dim], 0);
      cut[2 * dim] += before[2 + dim];
    }
    result = b.pad(b.conv(input, weight,
                          getWindows(getShape(weight).drop_front(2),
                                     op.getStride(), {}, cut),
                          groups, /*transposed=*/true),
                   before, {0, 0, 0, 0}, 0);
  } else {
    if (std::is_same_v<ConvOp, tosa::DepthwiseConv2DOp>) {
      // The weight is H x W x C x multiplier.
      ArrayRef<int64_t> sizes = getShape(weight);
      groups = sizes[2];
      weight = b.reshape(b.permute(weight, {2, 3, 0, 1}),
                         {sizes[2] * sizes[3], 1, sizes[0], sizes[1]});
    } else {
      weight = rotate(b, weight, /*toChannelsFirst=*/true);
    }
    result = b.conv(input, weight,
                    getWindows(getShape(weight).drop_front(2), op.getStride(),
                               op.getDilation(), op.getPad()),
                    groups);
  }
  result = rotate(b, scale(b, result, 1 / units), /*toChannelsFirst=*/false);
  Value bias = toFloats(b, b.read(op.getBias()));
  return matchNumber(bias) == 0 ? result : b.binary<nn::AddOp>(result, bias);
}

Value LayerRaiser::raise(tosa::MaxPool2dOp op) {
  Value input = b.read(op.getInput());
  if (getElementTypeOrSelf(input).isInteger(8))
    return applyToFloats(b, input, 0, [&](Value floats, float) {
      return pool(op, floats, NNBuilder::Pool::Max);
    });
  if (!isa<FloatType>(getElementTypeOrSelf(op.getInput())))
    return nullptr;
  // As MLIR lowers it, a window of nothing but NaN gives the least float.
  return pool(op, input, NNBuilder::Pool::Max,
              op.getNanMode() == tosa::NanPropagationMode::IGNORE
                  ? std::optional(-FLT_MAX)
                  : std::nullopt);
}

Value LayerRaiser::raise(tosa::AvgPool2dOp op) {
  Value input = readFactor(op.getInput(), op.getInputZp());
  Value result = input ? pool(op, input, NNBuilder::Pool::Average) : nullptr;
  if (!result || isa<FloatType>(getElementTypeOrSelf(op.getInput())))
    return result;
  std::optional<int64_t> zero = matchInteger(b.read(op.getOutputZp()));
  return zero ? quantize(b, result, units, *zero) : nullptr;
}

/// It is built from lookups, among which a bilinear resize is found again.
Value LayerRaiser::raise(tosa::ResizeOp op) {
  auto factors = readShape(op.getScale()), offsets = readShape(op.getOffset());
  ArrayRef<int64_t> from = getShape(op.getInput()), to = getShape(op);
  bool isNearest = op.getMode() == tosa::ResizeMode::NEAREST_NEIGHBOR;
  if (!factors || !offsets || ShapedType::isDynamicShape(from.slice(1, 2)) ||
      ShapedType::isDynamicShape(to.slice(1, 2)) ||
      std::max(to[1], to[2]) > maxResized ||
      (!isNearest && !isa<FloatType>(getElementTypeOrSelf(op.getInput()))))
    return nullptr;
  Value input = rotate(b, b.read(op.getInput()), /*toChannelsFirst=*/true);
  Value places[2][2], shares[2];
  for (size_t dim : {0, 1}) {
    std::vector<int64_t> low, high;
    std::vector<float> share;
    int64_t unit = (*factors)[2 * dim], last = from[1 + dim] - 1;
    for (int64_t i = 0; i < to[1 + dim]; ++i) {
      int64_t position = i * (*factors)[2 * dim + 1] + (*offsets)[dim];
      int64_t rest = llvm::mod(position, unit),
              whole = (position - rest) / unit;
      whole += isNearest && 2 * rest >= unit;
      low.push_back(std::clamp<int64_t>(whole, 0, last));
      high.push_back(std::clamp<int64_t>(whole + 1, 0, last));
      share.push_back(static_cast<float>(rest) / static_cast<float>(unit));
    }
    auto store = [&](Type element, const auto &values) {
      SmallVector<int64_t> shape(4, 1);
      shape[2 + dim] = to[1 + dim];
      return createConstant(
          b, b.getLoc(),
          createElements(RankedTensorType::get(shape, element), values));
    };
    places[dim][0] = store(b.getI64Type(), low);
    places[dim][1] = store(b.getI64Type(), high);
    shares[dim] = store(b.getF32Type(), share);
  }
  Sizes sizes = getSizes(input);
  Value batch = b.iota(sizes[0], 0, 4), channels = b.iota(sizes[1], 1, 4);
  auto read = [&](size_t row, size_t column) {
    return b.index(input, {batch, channels, places[0][row], places[1][column]});
  };
  auto mix = [&](Value first, Value second, Value share) {
    return b.binary<nn::AddOp>(
        first, b.binary<nn::MulOp>(b.binary<nn::SubOp>(second, first), share));
  };
  Value result = read(0, 0);
  if (!isNearest) {
    result = mix(result, read(0, 1), shares[1]);
    Value below = read(1, 0);
    result = mix(result, mix(below, read(1, 1), shares[1]), shares[0]);
  }
  return rotate(b, result, /*toChannelsFirst=*/false);
}

Value qopt::raiseTosaLayer(Raiser &b, Operation *op) {
  using namespace tosa;
  return TypeSwitch<Operation *, Value>(op)
      .Case<AvgPool2dOp, MatMulOp, MaxPool2dOp, ResizeOp>(
          [&](auto own) { return LayerRaiser(b).raise(own); })
      .Case<Conv2DOp, Conv3DOp, DepthwiseConv2DOp, TransposeConv2DOp>(
          [&](auto own) { return LayerRaiser(b).raiseConv(own); })
      .Default(Value());
}
