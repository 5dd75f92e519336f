//===- DynamicLayers.cpp - Layers on inputs that each run rounds ----------===//

#include "Rounding.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;
using namespace mlir::qopt::quant_pattern;

/// Floats hold a sum of so many products of bytes exactly.
static constexpr int64_t exactDepth = 256;

/// `x` less its zero point, which is for the whole or along `axis`.
static Tensor centre(const Tensor &x, const Tensor &zero, int64_t axis) {
  x.getBuilder().check(countBits(x.getType()) == 8, "it needs bytes");
  if (!zero)
    return x.toFloat();
  return x.toFloat() - (zero.rank() == 1 && zero.count() != 1
                            ? zero.along(axis, x.rank())
                            : zero)
                           .toFloat();
}

static Tensor matMulInteger(Node &n) {
  Tensor x = centre(n.input(0), n.optional(2), -2);
  Tensor y = centre(n.input(1), n.optional(3), -1);
  x.checkRank(2, INT64_MAX);
  Size parts = ceilDivide(x.size(-1), exactDepth);
  if (parts != 1) {
    Size missing = parts * exactDepth - x.size(-1);
    x = x.pad(-1, 0, missing, 0).unflatten(-1, parts).moveAxis(-2, -3);
    y = y.pad(-2, 0, missing, 0).unflatten(-2, parts);
  }
  Tensor sums = matmul(x, y, /*isExact=*/true).to(DataType::Int32);
  return parts == 1 ? sums : sums.sum(-3).squeeze(-3);
}

static Tensor convInteger(Node &n) {
  Tensor x = centre(n.input(0), n.optional(2), 1);
  return n.b
      .map<RoundOp>(convolve(n, x, centre(n.input(1), n.optional(3), 0), {}))
      .to(DataType::Int32);
}

/// The floats that DynamicQuantizeLinear has rounded to `x`, or null.
static Tensor findRoundedFloats(const Rounded &x) {
  Value bytes = matchSigned(x.bytes),
        zero = x.zero ? matchSigned(x.zero) : nullptr;
  auto rounding = bytes ? bytes.getDefiningOp<QuantizeOp>() : nullptr;
  auto narrowing = zero ? zero.getDefiningOp<ConvertOp>() : nullptr;
  auto choice = x.scale.getValue().getDefiningOp<WhereOp>();
  if (!rounding || !narrowing || !choice ||
      !rounding.getScale().getDefiningOp<ChooseQParamsOp>() ||
      choice.getNo() != rounding.getScale() ||
      narrowing.getInput() != rounding.getZeroPoint())
    return {};
  return {x.bytes.getBuilder(), rounding.getInput(), DataType::Float};
}

/// `x * weight`, where `x` is rounded as a whole in each run. A dynamic linear
/// layer would round each row on its own, but a conv rounds a whole image.
static Tensor multiplyWhole(const Tensor &x, const Tensor &weight) {
  GraphBuilder &b = x.getBuilder();
  if (weight.rank() != 2 || x.rank() == 0 || x.count() == 0)
    return matmul(roundDynamically(x, {}), weight);
  Size rows = x.count(0, x.rank() - 1), depth = weight.size(0),
       width = weight.size(1);
  Tensor image = x.restate(x.sizesWith(-1, depth))
                     .reshape({1, 1, rows, depth})
                     .moveAxis(3, 1);
  Axes ones{1, 1}, zeros{0, 0};
  return b
      .make<ConvOp>(x.getType(), {1, width, 1, rows},
                    roundDynamically(image, {}),
                    weight.transpose().reshape({width, depth, 1, 1}), Value(),
                    ones, ones, zeros, zeros,
                    /*groups=*/1, /*transposed=*/false)
      .moveAxis(1, 3)
      .reshape(x.sizesWith(-1, width));
}

Tensor qopt::onnx::multiplyRounded(const Rounded &x, const Tensor &weight) {
  Tensor floats = findRoundedFloats(x);
  return floats ? multiplyWhole(floats, weight)
                : matmul(dequantize(x.bytes, x.scale, x.zero, -2), weight);
}

static Tensor addBias(const Tensor &y, const Tensor &bias) {
  return bias ? y + bias : y;
}

static Tensor dynamicMatMul(Node &n) {
  Tensor weight = dequantize(n.input(1), n.input(2), n.optional(3), -1);
  return addBias(multiplyWhole(n.input(0), weight), n.optional(4));
}

static Tensor dynamicConv(Node &n) {
  Tensor x = n.input(0);
  Tensor weight =
      dequantize(n.input(1), n.input(2).flatten(), n.optional(3), 0);
  return convolve(n, roundDynamically(x, {}), weight, {});
}

static Tensor matMulIntegerToFloat(Node &n) {
  Rounded x{n.input(0), n.input(2), n.optional(4)};
  return addBias(
      multiplyRounded(x, dequantize(n.input(1), n.input(3), n.optional(5), -1)),
      n.optional(6));
}

ArrayRef<Converter> qopt::onnx::getDynamicLayerConverters() {
  static const Converter all[] = {
      {"ConvInteger", convInteger, "sums beyond 2^24 are rounded"},
      {"MatMulInteger", matMulInteger},
      {"com.microsoft.DynamicQuantizeMatMul", dynamicMatMul},
      {"com.microsoft.MatMulIntegerToFloat", matMulIntegerToFloat},
      {"qopt.DynamicQuantizeConv", dynamicConv},
      {"qopt.MatMulIntegerToFloat", matMulIntegerToFloat},
  };
  return all;
}
