//===- StaticLayers.cpp - Layers from bytes to bytes ----------------------===//

#include "Rounding.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// The floats of input `first`, which its scale and its zero point follow.
static Tensor readReal(Node &n, size_t first, int64_t axis = 0) {
  return dequantize(n.input(first), n.input(first + 1), n.optional(first + 2),
                    axis);
}

/// Rounds `y` with the scale at input `first`, and the zero point after it.
static Tensor writeReal(Node &n, const Tensor &y, size_t first,
                        size_t like = 0) {
  Tensor zero = n.optional(first + 1);
  return quantize(y, n.input(first), zero,
                  (zero ? zero : n.input(like)).getType());
}

/// The bias counts units of the product of the scales at inputs 1 and 4.
static Tensor readBias(Node &n, size_t index) {
  Tensor bias = n.optional(index);
  return bias ? bias.toFloat() * (n.input(1).flatten() * n.input(4).flatten())
              : bias;
}

static Tensor linearConv(Node &n) {
  Tensor x = readReal(n, 0), weight = readReal(n, 3);
  return writeReal(n, convolve(n, x, weight, readBias(n, 8)), 6);
}

static Tensor linearMatMul(Node &n) {
  Tensor x = readReal(n, 0, -2);
  return writeReal(n, matmul(x, readReal(n, 3, -1)), 6);
}

static Tensor linearGemm(Node &n) {
  Tensor x = readReal(n, 0),
         weight = readReal(n, 3, n.getFlag("transB") ? 0 : 1);
  Tensor bias = readBias(n, 6);
  Tensor y = multiplyGeneral(n, x, weight,
                             bias ? bias * n.getFloat("alpha", 1) : bias);
  return n.optional(7) ? writeReal(n, y, 7) : y;
}

template <Tensor (*combine)(const Tensor &, const Operand &)>
static Tensor linearBinary(Node &n) {
  Tensor x = readReal(n, 0);
  return writeReal(n, combine(x, readReal(n, 3)), 6);
}

template <bool isGlobal>
static Tensor linearPool(Node &n) {
  bool isLast = n.getFlag("channels_last");
  Tensor x = isLast ? readReal(n, 0).moveAxis(-1, 1) : readReal(n, 0);
  Tensor y = isGlobal ? averagePlanes(x) : averageWindows(n, x);
  return writeReal(n, isLast ? y.moveAxis(1, -1) : y, 3);
}

static Tensor linearConcat(Node &n) {
  Tensors parts{readReal(n, 2)};
  for (size_t first = 5; first < n.countInputs(); first += 3)
    parts.push_back(readReal(n, first));
  return writeReal(n, concat(parts, n.getInt("axis")), 0, 2);
}

ArrayRef<Converter> qopt::onnx::getStaticLayerConverters() {
  static const Converter all[] = {
      {"QLinearConv", linearConv},
      {"QLinearMatMul", linearMatMul},
      {"com.microsoft.QGemm", linearGemm},
      {"com.microsoft.QLinearAdd", linearBinary<operator+ >},
      {"com.microsoft.QLinearAveragePool", linearPool<false>},
      {"com.microsoft.QLinearConcat", linearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", linearPool<true>},
      {"com.microsoft.QLinearLeakyRelu",
       [](Node &n) {
         return writeReal(
             n,
             activate(readReal(n, 0), "LeakyRelu", n.getFloat("alpha", 0.01F)),
             3);
       }},
      {"com.microsoft.QLinearMul", linearBinary<operator*>},
      {"com.microsoft.QLinearSigmoid",
       [](Node &n) {
         return writeReal(n, activate(readReal(n, 0), "Sigmoid"), 3);
       }},
      {"com.microsoft.QLinearSoftmax",
       [](Node &n) {
         Tensor x = readReal(n, 0);
         return writeReal(
             n, softmaxOfOpset(x, n.getInt("axis", -1), n.getInt("opset")), 3);
       }},
  };
  return all;
}
