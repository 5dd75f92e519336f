//===- Elementwise.cpp - Elementwise ops ----------------------------------===//

#include "Converters.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::onnx;

template <typename OpT>
static Tensor unary(Node &n) {
  return n.b.map<OpT>(n.input(0));
}

using Binary = Tensor (*)(const Tensor &, const Operand &);

template <Binary combine>
static Tensor binary(Node &n) {
  return combine(n.input(0), n.input(1));
}

template <Binary combine>
static Tensor variadic(Node &n) {
  Tensors inputs = n.allInputs();
  return llvm::accumulate(llvm::drop_begin(inputs), inputs.front(), combine);
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static Tensor softplus(const Tensor &x) {
  GraphBuilder &b = x.getBuilder();
  return maximum(x, 0) + b.map<Log1pOp>(b.map<ExpOp>(-abs(x)));
}

static Tensor swish(const Tensor &x, float alpha) {
  GraphBuilder &b = x.getBuilder();
  return alpha == 1 ? b.map<SiluOp>(x) : x * b.map<SigmoidOp>(x * alpha);
}

Tensor qopt::onnx::activate(const Tensor &x, StringRef name,
                            std::optional<float> alpha,
                            std::optional<float> beta) {
  GraphBuilder &b = x.getBuilder();
  auto is = [&](StringRef other) { return name.equals_insensitive(other); };
  if (is("Relu"))
    return maximum(x, 0);
  if (is("Tanh"))
    return b.map<TanhOp>(x);
  if (is("Sigmoid"))
    return b.map<SigmoidOp>(x);
  if (is("Softplus"))
    return softplus(x);
  if (is("Softsign"))
    return x / (abs(x) + 1);
  if (is("LeakyRelu"))
    return b.map<LeakyReluOp>(x, APFloat(alpha.value_or(0.01F)));
  if (is("Elu"))
    return b.map<EluOp>(x, APFloat(alpha.value_or(1)));
  if (is("ThresholdedRelu"))
    return where(x > alpha.value_or(1), x, 0);
  if (is("HardSigmoid"))
    return clamp(x * alpha.value_or(0.2F) + beta.value_or(0.5F), 0, 1);
  if (is("Clip"))
    return clamp(x, alpha.value_or(-INFINITY), beta.value_or(INFINITY));
  if (is("Affine"))
    return x * alpha.value_or(1) + beta.value_or(0);
  if (is("ScaledTanh"))
    return b.map<TanhOp>(x * beta.value_or(1)) * alpha.value_or(1);
  b.check(false, "the activation {0} is not supported", name);
  return x;
}

static Tensor activation(Node &n) {
  auto find = [&](StringRef name) {
    const auto *value = n.find<float>(name);
    return value ? std::optional(*value) : std::nullopt;
  };
  return activate(n.input(0), n.getOp(), find("alpha"), find("beta"));
}

static Tensor gelu(Node &n) {
  return n.b.map<GeluOp>(
      n.input(0), n.getChoice("approximate", {"none", "tanh"}) == "tanh");
}

template <bool approximate>
static Tensor biasedGelu(Node &n) {
  Tensor x = n.input(0), bias = n.optional(1);
  return n.b.map<GeluOp>(bias ? x + bias : x, approximate);
}

static Tensor selu(Node &n) {
  return n.b.map<EluOp>(n.input(0), APFloat(n.getFloat("alpha", 1.67326319F))) *
         n.getFloat("gamma", 1.05070102F);
}

static Tensor celu(Node &n) {
  Tensor x = n.input(0);
  float alpha = n.getFloat("alpha", 1);
  return maximum(x, 0) + minimum(n.b.map<Expm1Op>(x / alpha) * alpha, 0);
}

static Tensor prelu(Node &n) {
  Tensor x = n.input(0), slope = n.input(1);
  std::optional<float> number = matchNumber(slope.getValue());
  return number && slope.rank() <= x.rank()
             ? n.b.map<LeakyReluOp>(x, APFloat(*number))
             : where(x < 0, x * slope, x);
}

static Tensor shrink(Node &n) {
  Tensor x = n.input(0).toFloat();
  float bias = n.getFloat("bias", 0), limit = n.getFloat("lambd", 0.5);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0))
      .to(n.input(0).getType());
}

static Tensor clip(Node &n) {
  Tensor x = n.input(0);
  if (Tensor min = n.findFloat("min", 1))
    x = maximum(x, min.reshape({}));
  if (Tensor max = n.findFloat("max", 2))
    x = minimum(x, max.reshape({}));
  return x;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static Tensor pow(Node &n) {
  Tensor x = n.input(0), y = n.input(1);
  return y.isFloat() || x.isFloat()
             ? power(x.toFloat(), y.toFloat()).to(x.getType())
             : power(x, y.to(x.getType()));
}

static Tensor sign(Node &n) {
  Tensor x = n.input(0), wide = x.widen();
  Tensor signs = n.b.make<SignOp>(wide.getType(), x.sizes(), wide);
  return x.isFloat() ? where(equal(x, x), signs, x) : signs.to(x.getType());
}

static Tensor isInfinite(Node &n) {
  Tensor x = n.input(0), found = n.b.zeros(x.sizes(), DataType::Bool);
  x.checkFloat();
  if (n.getFlag("detect_positive", true))
    found = equal(x, INFINITY);
  return n.getFlag("detect_negative", true) ? found | equal(x, -INFINITY)
                                            : found;
}

static Tensor convertType(Node &n) {
  n.ignore({"saturate", "round_mode"});
  Tensor like = n.optional(1);
  n.b.check(like || n.getInt("to") != 0, "it has no type to cast to");
  return n.input(0).to(like ? like.getType()
                            : n.getType("to", DataType::Float));
}

static Tensor dropout(Node &n) {
  n.ignore({"ratio", "seed"});
  Tensor x = n.input(0), ratio = n.optional(1), trains = n.optional(2);
  n.b.check(
      !trains || n.b.fixIntegers(trains, "its mode") == Axes{0} ||
          (ratio && n.b.fixFloats(ratio, "its ratio") == SmallVector{0.0F}),
      "training mode is not supported");
  n.set(1, n.b.number(1, DataType::Bool).expand(x.sizes()));
  return x;
}

ArrayRef<Converter> qopt::onnx::getElementwiseConverters() {
  static const Converter all[] = {
      {"Abs", [](Node &n) { return abs(n.input(0)); }},
      {"Acos", unary<AcosOp>},
      {"Acosh", unary<AcoshOp>},
      {"Add", binary<operator+ >},
      {"And", binary<operator&>},
      {"Asin", unary<AsinOp>},
      {"Asinh", unary<AsinhOp>},
      {"Atan", unary<AtanOp>},
      {"Atanh", unary<AtanhOp>},
      {"BitShift",
       [](Node &n) {
         return shift(n.input(0), n.input(1),
                      n.getChoice("direction", {"LEFT", "RIGHT"}) == "LEFT");
       }},
      {"BitwiseAnd", binary<operator&>},
      {"BitwiseNot",
       [](Node &n) {
         auto [min, max] = getLimits(n.input(0).getType());
         return n.input(0) ^ (min < 0 ? -1 : max);
       }},
      {"BitwiseOr", binary<operator| >},
      {"BitwiseXor", binary<operator^ >},
      {"Cast", convertType},
      {"CastLike", convertType},
      {"Ceil", unary<CeilOp>},
      {"Celu", celu},
      {"Clip", clip},
      {"Cos", unary<CosOp>},
      {"Cosh", unary<CoshOp>},
      {"Div", binary<operator/ >},
      {"Dropout", dropout, "not in training mode"},
      {"Elu", activation},
      {"Equal", binary<equal>},
      {"Erf", unary<ErfOp>},
      {"Exp", unary<ExpOp>},
      {"Expm1", unary<Expm1Op>},
      {"Floor", unary<FloorOp>},
      {"GeGLU", [](Node &n) { return gelu(n) * n.input(1); }},
      {"Gelu", gelu},
      {"Greater", [](Node &n) { return n.input(0) > n.input(1); }},
      {"GreaterOrEqual", [](Node &n) { return n.input(0) >= n.input(1); }},
      {"HardSigmoid", activation},
      {"HardSwish", unary<HardswishOp>},
      {"IsInf", isInfinite},
      {"IsNaN", [](Node &n) { return unequal(n.input(0), n.input(0)); }},
      {"LeakyRelu", activation},
      {"Less", [](Node &n) { return n.input(0) < n.input(1); }},
      {"LessOrEqual", [](Node &n) { return n.input(0) <= n.input(1); }},
      {"Log", unary<LogOp>},
      {"Log1p", unary<Log1pOp>},
      {"Max", variadic<maximum>},
      {"Mean",
       [](Node &n) { return variadic<operator+ >(n) / n.countInputs(); }},
      {"Min", variadic<minimum>},
      {"Mish",
       [](Node &n) {
         return n.input(0) * n.b.map<TanhOp>(softplus(n.input(0)));
       }},
      {"Mod",
       [](Node &n) {
         return remainder(n.input(0), n.input(1), !n.getFlag("fmod"));
       }},
      {"Mul", binary<operator*>},
      {"Neg", [](Node &n) { return -n.input(0); }},
      {"Not", [](Node &n) { return equal(n.input(0), 0); }},
      {"Or", binary<operator| >},
      {"PRelu", prelu},
      {"Pow", pow},
      {"Reciprocal",
       [](Node &n) {
         return n.b.number(1, n.input(0).getType()) / n.input(0);
       }},
      {"Relu", activation},
      {"Round", unary<RoundOp>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", activation},
      {"Sign", sign},
      {"Sin", unary<SinOp>},
      {"Sinh", unary<SinhOp>},
      {"Softplus", activation},
      {"Softsign", activation},
      {"Sqrt", unary<SqrtOp>},
      {"Sub", binary<operator- >},
      {"Sum", variadic<operator+ >},
      {"SwiGLU",
       [](Node &n) {
         return swish(n.input(0), n.getFloat("alpha", 1)) * n.input(1);
       }},
      {"Swish",
       [](Node &n) { return swish(n.input(0), n.getFloat("alpha", 1)); }},
      {"Tan", unary<TanOp>},
      {"Tanh", activation},
      {"ThresholdedRelu", activation},
      {"Where",
       [](Node &n) { return where(n.input(0), n.input(1), n.input(2)); }},
      {"Xor", binary<operator^ >},
      {"com.microsoft.BiasGelu", biasedGelu<false>},
      {"com.microsoft.FastGelu", biasedGelu<true>},
      {"com.microsoft.Gelu", biasedGelu<false>},
      {"com.microsoft.QuickGelu",
       [](Node &n) { return swish(n.input(0), n.getFloat("alpha", 1.702F)); }},
  };
  return all;
}
