//===- Formulas.cpp - Each elementwise node, on vectors -------------------===//

#include "Formulas.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

/// A sum with this has the nearest whole number in its low bits.
static constexpr float rounder = 0x1.8p23f;

Value Formulas::constant(float value) {
  return arith::ConstantOp::create(b, DenseElementsAttr::get(floats, value));
}

Value Formulas::parameter(float value) {
  return vector::BroadcastOp::create(b, floats, getNumber(value));
}

Value Formulas::add(Value x, Value y) { return AddFOp::create(b, x, y); }
Value Formulas::mul(Value x, Value y) { return MulFOp::create(b, x, y); }

/// `math.fma` would call libm on a processor without that instruction.
Value Formulas::multiplyAdd(Value x, Value y, Value z) {
  return AddFOp::create(b, MulFOp::create(b, x, y, FastMathFlags::contract), z,
                        FastMathFlags::contract);
}

/// Unlike `maximumf`, this is one instruction on x86.
Value Formulas::atLeast(Value x, Value bound) {
  return SelectOp::create(b, CmpFOp::create(b, CmpFPredicate::OGT, bound, x),
                          bound, x);
}

Value Formulas::atMost(Value x, Value bound) {
  return SelectOp::create(b, CmpFOp::create(b, CmpFPredicate::OLT, bound, x),
                          bound, x);
}

/// The highest power comes first.
Value Formulas::polynomial(Value x, ArrayRef<float> coefficients) {
  Value sum = constant(coefficients.front());
  for (float coefficient : coefficients.drop_front())
    sum = multiplyAdd(sum, x, constant(coefficient));
  return sum;
}

/// For `x` from -127, which gives 0, to 128, which gives infinity.
Value Formulas::exp2(Value x) {
  constexpr int32_t exponentBias = 127, fractionBits = 23;
  Value offset = constant(rounder + exponentBias), shifted = add(x, offset);
  Value rest = SubFOp::create(b, x, SubFOp::create(b, shifted, offset));
  VectorType integers = floats.clone(b.getI32Type());
  Value power =
      ShLIOp::create(b, BitcastOp::create(b, integers, shifted),
                     arith::ConstantOp::create(
                         b, DenseElementsAttr::get(integers, fractionBits)));
  // A minimax fit from -0.5 to 0.5, with a relative error of 1e-7.
  return mul(
      polynomial(rest, {1.32647274e-03f, 9.67151297e-03f, 5.55073375e-02f,
                        2.40222421e-01f, 6.93146978e-01f, 1}),
      BitcastOp::create(b, floats, power));
}

/// max(x, 0) - |x| P(Z > |x|), where Z is normal.
Value Formulas::gelu(Value x) {
  // Beyond this, the tail is below 1e-9.
  constexpr float reach = 6;
  Value size = atMost(math::AbsFOp::create(b, x), constant(reach));
  // A minimax fit to the tail's logarithm, which is within 3e-7 in the result.
  Value tail =
      exp2(polynomial(size, {2.50346262e-05f, -6.99170365e-04f, 7.85382797e-03f,
                             -5.30703635e-02f, -4.59014022e-01f,
                             -1.15112886e+00f, -9.99999547e-01f}));
  return SubFOp::create(b, atLeast(x, constant(0)), mul(size, tail));
}

Value Formulas::unary(Operation *node, Value x) {
  auto op = cast<UnaryOp>(node);
  auto unlessPositive = [&](Value negative) {
    return SelectOp::create(
        b, CmpFOp::create(b, CmpFPredicate::OGT, x, constant(0)), x,
        mul(negative, parameter(op.getAlpha().convertToFloat())));
  };
  switch (op.getKind()) {
  case UnaryKind::Abs:
    return math::AbsFOp::create(b, x);
  case UnaryKind::Elu:
    return unlessPositive(math::ExpM1Op::create(b, x));
  case UnaryKind::Gelu:
    return gelu(x);
  case UnaryKind::Hardswish:
    return mul(x, atMost(atLeast(polynomial(x, {1.0f / 6, 0.5f}), constant(0)),
                         constant(1)));
  case UnaryKind::LeakyRelu:
    return unlessPositive(x);
  case UnaryKind::Negate:
    return NegFOp::create(b, x);
  case UnaryKind::Sigmoid:
    x = mul(x, constant(-llvm::numbers::log2ef));
    return DivFOp::create(
        b, constant(1),
        add(exp2(atMost(atLeast(x, constant(-127)), constant(128))),
            constant(1)));
  case UnaryKind::Tanh:
    return math::TanhOp::create(b, x);
  }
  llvm_unreachable("each kind has a formula");
}

static quant::UniformQuantizedType getQuantizedType(Value value) {
  return dyn_cast<quant::UniformQuantizedType>(getElementTypeOrSelf(value));
}

Value Formulas::dequantize(Value stored, Value operand) {
  quant::UniformQuantizedType type = getQuantizedType(operand);
  if (!type)
    return stored;
  return mul(SubFOp::create(b, SIToFPOp::create(b, floats, stored),
                            parameter(static_cast<float>(type.getZeroPoint()))),
             parameter(static_cast<float>(type.getScale())));
}

static float getBound(Operation *node, StringRef name, float otherwise) {
  auto bound = node->getAttrOfType<FloatAttr>(name);
  return bound ? bound.getValue().convertToFloat() : otherwise;
}

/// `steps` is the result of `node` in units of its scale.
Value Formulas::round(Operation *node, Value steps) {
  quant::UniformQuantizedType type = getQuantizedType(node->getResult(0));
  auto scale = static_cast<float>(type.getScale()),
       zero = static_cast<float>(type.getZeroPoint());
  auto toSteps = [&](float bound) {
    return parameter(
        std::clamp(bound / scale, INT8_MIN - zero, INT8_MAX - zero));
  };
  steps = atLeast(steps, toSteps(getBound(node, "min", -INFINITY)));
  steps = atMost(steps, toSteps(getBound(node, "max", INFINITY)));
  VectorType bytes = floats.clone(b.getI8Type());
  Value rounded =
      TruncIOp::create(b, bytes,
                       BitcastOp::create(b, floats.clone(b.getI32Type()),
                                         add(steps, constant(rounder))));
  return AddIOp::create(
      b, rounded,
      vector::BroadcastOp::create(
          b, bytes, FPToSIOp::create(b, b.getI8Type(), getNumber(zero))));
}

/// A residual add is common enough to have its parameters folded.
Value Formulas::addBytes(Operation *node, ValueRange stored) {
  double unit = getQuantizedType(node->getResult(0)).getScale(), offset = 0;
  auto factors =
      llvm::map_to_vector<2>(node->getOperands(), [&](Value operand) {
        double factor = getQuantizedType(operand).getScale() / unit;
        offset -= factor *
                  static_cast<double>(getQuantizedType(operand).getZeroPoint());
        return parameter(static_cast<float>(factor));
      });
  Value steps = parameter(static_cast<float>(offset));
  for (auto [bytes, factor] : llvm::zip(stored, factors))
    steps = multiplyAdd(SIToFPOp::create(b, floats, bytes), factor, steps);
  return round(node, steps);
}

Value Formulas::compute(Operation *node, ValueRange operands) {
  quant::UniformQuantizedType type = getQuantizedType(node->getResult(0));
  if (type && isa<xnn::AddOp>(node))
    return addBytes(node, operands);
  SmallVector<Value, 2> x;
  for (auto [stored, operand] : llvm::zip(operands, node->getOperands()))
    x.push_back(dequantize(stored, operand));
  Value result =
      TypeSwitch<Operation *, Value>(node)
          .Case([&](xnn::AddOp) { return add(x[0], x[1]); })
          .Case([&](SubtractOp) { return SubFOp::create(b, x[0], x[1]); })
          .Case([&](MultiplyOp) { return mul(x[0], x[1]); })
          .Case([&](DivideOp) { return DivFOp::create(b, x[0], x[1]); })
          .Case([&](MaximumOp) { return MaximumFOp::create(b, x[0], x[1]); })
          .Case([&](MinimumOp) { return MinimumFOp::create(b, x[0], x[1]); })
          .Case([&](UnaryOp) { return unary(node, x[0]); })
          .Default(x[0]);
  if (type)
    return round(
        node, mul(result, parameter(1 / static_cast<float>(type.getScale()))));
  float min = getBound(node, "min", -INFINITY),
        max = getBound(node, "max", INFINITY);
  result = min == -INFINITY ? result : atLeast(result, parameter(min));
  return max == INFINITY ? result : atMost(result, parameter(max));
}
