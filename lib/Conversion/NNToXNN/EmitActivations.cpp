//===- EmitActivations.cpp - The xnn ops for activations ------------------===//
//
// XNNPACK lacks some activations, which are built from the ones it has.
//
//===----------------------------------------------------------------------===//

#include "NodeLowering.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using llvm::Expected;

namespace {
class ActivationEmitter {
public:
  ActivationEmitter(ImplicitLocOpBuilder &b, const NodeOperands &operands)
      : b(b), operands(operands), x(operands.inputs.front()),
        type(cast<RankedTensorType>(x.getType())
                 .clone(operands.resultElementType)),
        quantized(
            dyn_cast<quant::UniformQuantizedType>(operands.resultElementType)) {
  }

  Value emit(nn::AbsOp) { return apply(UnaryKind::Abs, x, type); }
  Value emit(nn::NegOp) { return apply(UnaryKind::Negate, x, type); }
  Value emit(nn::HardswishOp) { return apply(UnaryKind::Hardswish, x, type); }
  Value emit(nn::SigmoidOp) { return sigmoid(x); }
  Value emit(nn::TanhOp) { return apply(UnaryKind::Tanh, x, type); }
  Value emit(nn::LeakyReluOp op) {
    return UnaryOp::create(b, type, UnaryKind::LeakyRelu, x, op.getSlope());
  }
  Value emit(nn::ClampOpInterface) {
    return ClampOp::create(b, type, x, operands.min, operands.max);
  }
  Expected<Value> emit(nn::EluOp op);
  Expected<Value> emit(nn::GeluOp op);
  Value emit(nn::HardsigmoidOp);
  Expected<Value> emit(nn::SiluOp);

private:
  Value apply(UnaryKind kind, Value input, Type result) {
    return UnaryOp::create(b, result, kind, input, APFloat(0.0f));
  }
  Value multiply(Value lhs, Value rhs) {
    return MultiplyOp::create(b, type, lhs, rhs, nullptr, nullptr);
  }
  RankedTensorType getQuantizedType(ArrayRef<Size> sizes, double scale,
                                    int64_t zeroPoint) const;
  Value createNumber(float value);
  Value sigmoid(Value input);
  /// Fails unless `error` is less than a step of the result.
  llvm::Error checkError(double error, StringRef form) const;

  ImplicitLocOpBuilder &b;
  const NodeOperands &operands;
  Value x;
  RankedTensorType type;
  /// Null in float.
  quant::UniformQuantizedType quantized;
};
} // namespace

RankedTensorType ActivationEmitter::getQuantizedType(ArrayRef<Size> sizes,
                                                     double scale,
                                                     int64_t zeroPoint) const {
  return getTensorType(
      sizes, quant::UniformQuantizedType::get(quant::QuantizationFlags::Signed,
                                              b.getI8Type(), b.getF32Type(),
                                              static_cast<float>(scale),
                                              zeroPoint, INT8_MIN, INT8_MAX));
}

/// A positive number, which is exact in int8 too.
Value ActivationEmitter::createNumber(float value) {
  auto scalar = RankedTensorType::get({}, b.getF32Type());
  if (!quantized)
    return ConstantOp::create(b, scalar, DenseElementsAttr::get(scalar, value));
  constexpr int8_t steps = 64;
  return ConstantOp::create(
      b, getQuantizedType({}, value / steps, 0),
      DenseElementsAttr::get(scalar.clone(b.getI8Type()), steps));
}

Value ActivationEmitter::sigmoid(Value input) {
  // The float kernel gives NaN for some inputs beyond 10^26, such as masks.
  if (!quantized)
    input = ClampOp::create(b, type, input, b.getF32FloatAttr(-128),
                            b.getF32FloatAttr(128));
  return apply(UnaryKind::Sigmoid, input, type);
}

llvm::Error ActivationEmitter::checkError(double error, StringRef form) const {
  if (operands.hasUnboundScales || error < quantized.getScale())
    return llvm::Error::success();
  return makeError("at these scales, {0} in int8 is off by more than a step",
                   form);
}

Expected<Value> ActivationEmitter::emit(nn::EluOp op) {
  float alpha = op.getAlpha().convertToFloat();
  if (alpha < 0 || !std::isnormal(alpha))
    return makeError("XNNPACK needs a positive alpha for elu");
  return UnaryOp::create(b, type, UnaryKind::Elu, x, op.getAlpha());
}

Expected<Value> ActivationEmitter::emit(nn::GeluOp op) {
  if (!op.getApproximate())
    return apply(UnaryKind::Gelu, x, type);
  if (quantized) {
    constexpr double greatestDifference = 4.8e-4;
    if (auto error = checkError(greatestDifference, "the exact gelu"))
      return error;
    return apply(UnaryKind::Gelu, x, type);
  }
  Value cubic = multiply(multiply(x, x), createNumber(nn::GeluOp::cubic));
  Value factor = AddOp::create(b, type, cubic, createNumber(nn::GeluOp::linear),
                               nullptr, nullptr);
  return multiply(x, sigmoid(multiply(x, factor)));
}

Value ActivationEmitter::emit(nn::HardsigmoidOp) {
  // In int8, the sum has the result's integers, and the product only rescales.
  RankedTensorType sixfold =
      quantized ? getQuantizedType(getSizes(type), quantized.getScale() * 6,
                                   quantized.getZeroPoint())
                : type;
  Value sum = AddOp::create(b, sixfold, x, createNumber(3),
                            b.getF32FloatAttr(0), b.getF32FloatAttr(6));
  return multiply(sum, createNumber(1.0f / 6));
}

Expected<Value> ActivationEmitter::emit(nn::SiluOp) {
  if (!quantized)
    return multiply(x, sigmoid(x));

  // The sigmoid is rounded before the product, so try all that the input takes.
  constexpr double gateSteps = 255;
  auto input = cast<quant::UniformQuantizedType>(getElementTypeOrSelf(x));
  double limit = (INT8_MAX - quantized.getZeroPoint()) * quantized.getScale();
  double error = 0;
  for (int stored = INT8_MIN; stored <= INT8_MAX; ++stored) {
    double real = (stored - input.getZeroPoint()) * input.getScale();
    double gate = 1 / (1 + std::exp(-real));
    double rounded = std::round(gate * gateSteps) / gateSteps;
    error = std::max(error, std::abs(std::min(real * gate, limit) -
                                     std::min(real * rounded, limit)));
  }
  if (llvm::Error refusal = checkError(error, "x * sigmoid(x)"))
    return refusal;

  return multiply(
      x, apply(UnaryKind::Sigmoid, x,
               getQuantizedType(getSizes(type), 1 / gateSteps, INT8_MIN)));
}

Expected<Value> xnn::emitActivation(ImplicitLocOpBuilder &b, Operation *root,
                                    const NodeOperands &operands) {
  return TypeSwitch<Operation *, Expected<Value>>(root)
      .Case<nn::AbsOp, nn::ClampOpInterface, nn::EluOp, nn::GeluOp,
            nn::HardsigmoidOp, nn::HardswishOp, nn::LeakyReluOp, nn::NegOp,
            nn::SigmoidOp, nn::SiluOp, nn::TanhOp>(
          [&](auto op) { return ActivationEmitter(b, operands).emit(op); })
      .Default([](Operation *op) {
        return makeError("XNNPACK has no {0}", nn::getKind(op));
      });
}
