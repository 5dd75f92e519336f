//===- XNNLimits.cpp - What XNNPACK can run correctly ---------------------===//
//
// XNNPACK guards most bounds on scales only with assertions, so a release build
// accepts a graph that breaks them and computes nonsense. The messages here are
// the reasons that users read in the report.
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using llvm::Error;

static constexpr int64_t maxRank = 6;

static bool isQuantized(Value value) {
  return isa<quant::QuantizedType>(getElementTypeOrSelf(value));
}

static float getScale(Value activation) {
  return static_cast<float>(
      cast<quant::UniformQuantizedType>(getElementTypeOrSelf(activation))
          .getScale());
}

static bool isSignedByte(quant::QuantizedType type) {
  return type.isSigned() && type.getStorageTypeIntegralWidth() == 8 &&
         type.getExpressedType().isF32();
}

//===----------------------------------------------------------------------===//
// Limits of all nodes
//===----------------------------------------------------------------------===//

static Error checkShape(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getRank() > maxRank)
    return makeError("rank {0} exceeds XNNPACK's {1}", type.getRank(), maxRank);
  if (!type.hasStaticShape())
    return makeError("shape {0} is not static", formatShape(type.getShape()));
  if (type.getNumElements() == 0)
    return makeError("shape {0} is empty", formatShape(type.getShape()));
  return Error::success();
}

static Error checkActivation(Value value) {
  Type type = getElementTypeOrSelf(value);
  if (type.isF32())
    return Error::success();
  if (!isQuantized(value))
    return makeError("XNNPACK does not compute in {0}", type);
  auto uniform = dyn_cast<quant::UniformQuantizedType>(type);
  if (!uniform)
    return makeError("XNNPACK needs one scale for a whole activation");
  if (!isSignedByte(uniform) || uniform.getStorageTypeMin() != -128 ||
      uniform.getStorageTypeMax() != 127)
    return makeError("XNNPACK needs activations in the full range of i8");
  if (!std::isnormal(getScale(value)) || !std::isnormal(1 / getScale(value)) ||
      !llvm::isInt<8>(uniform.getZeroPoint()))
    return makeError("XNNPACK cannot use the scale or zero point of {0}", type);
  return Error::success();
}

static Error checkClamp(Operation *op) {
  auto getBound = [&](StringRef name, double absent) {
    auto attr = op->getAttrOfType<FloatAttr>(name);
    return attr ? attr.getValueAsDouble() : absent;
  };
  double min = getBound("min", -INFINITY), max = getBound("max", INFINITY);
  return min < max ? Error::success()
                   : makeError("XNNPACK cannot clamp to [{0}, {1}]", min, max);
}

Error NodeOpInterface::checkLimits() {
  Operation *op = getOperation();
  Value result = op->getResult(0);
  SmallVector<Value> values(op->getOperands());
  values.push_back(result);
  for (Value value : values)
    if (Error error = checkShape(value))
      return error;

  // A filter and a bias have limits of their own.
  if (isa<ConvolutionOp, FullyConnectedOp>(op))
    values = {values.front(), result};
  for (Value value : values) {
    if (Error error = checkActivation(value))
      return error;
    if (isQuantized(value) != isQuantized(result) && !isa<ConvertOp>(op))
      return makeError("XNNPACK cannot mix float and quantized values here");
  }
  if (Error error = checkClamp(op))
    return error;
  return checkOwnLimits();
}

LogicalResult xnn::detail::verifyLimits(Operation *op) {
  if (Error error = cast<NodeOpInterface>(op).checkLimits())
    return op->emitOpError() << llvm::toString(std::move(error));
  return success();
}

static Error checkRatio(StringRef what, float ratio, int minLog2, int maxLog2) {
  if (ratio >= std::ldexp(1.0f, minLog2) && ratio < std::ldexp(1.0f, maxLog2))
    return Error::success();
  return makeError("{0} is {1:e2}, outside XNNPACK's [2^{2}, 2^{3})", what,
                   ratio, minLog2, maxLog2);
}

static Error checkSameElementType(Operation *op) {
  if (getElementTypeOrSelf(op->getOperand(0)) ==
      getElementTypeOrSelf(op->getResult(0)))
    return Error::success();
  return makeError("XNNPACK needs equal parameters for input and result");
}

//===----------------------------------------------------------------------===//
// Layers with parameters
//===----------------------------------------------------------------------===//

static Error checkAccumulator(Value filter, ConstantOp bias) {
  // A weight is at most 128 in magnitude, and an input less its zero point 255.
  int64_t products = llvm::product_of(getShape(filter).drop_front());
  int64_t room = INT32_MAX - products * 128 * 255;
  if (room < 0)
    return makeError("a sum of {0} products may overflow 32 bits", products);
  if (!bias)
    return Error::success();
  llvm::Expected<ConstantData> data = ConstantData::read(bias.getValue());
  if (!data)
    return data.takeError();
  if (llvm::any_of(data->getValues<int32_t>(),
                   [&](int64_t value) { return std::abs(value) > room; }))
    return makeError("the bias does not fit 32 bits at these scales");
  return Error::success();
}

template <typename WeightedOp>
static Error checkWeighted(WeightedOp op) {
  Value filter = op.getFilter(), bias = op.getBias();
  auto biasOp = bias ? bias.getDefiningOp<ConstantOp>() : ConstantOp();
  if (!filter.getDefiningOp<ConstantOp>() || (bias && !biasOp))
    return makeError("XNNPACK needs a constant filter and bias");

  Type filterType = getElementTypeOrSelf(filter);
  if (!isQuantized(op.getInput())) {
    if (filterType.isF32() && (!bias || getElementTypeOrSelf(bias).isF32()))
      return Error::success();
    return makeError("a float input needs a float filter and bias");
  }

  auto perAxis = dyn_cast<quant::UniformQuantizedPerAxisType>(filterType);
  if (!perAxis || !isSignedByte(perAxis) ||
      perAxis.getQuantizedDimension() != 0 ||
      static_cast<int64_t>(perAxis.getScales().size()) != getShape(filter)[0])
    return makeError("XNNPACK needs i8 weights, scaled by output channel");
  if (llvm::any_of(perAxis.getZeroPoints(), [](int64_t z) { return z != 0; }))
    return makeError("XNNPACK needs symmetric weights, with zero point 0");
  if (bias && !getElementTypeOrSelf(bias).isSignlessInteger(32))
    return makeError("a quantized input needs an i32 bias");
  for (double scale : perAxis.getScales()) {
    if (!std::isnormal(static_cast<float>(scale)))
      return makeError("XNNPACK cannot use the weight scale {0:e2}", scale);
    if (Error error =
            checkRatio("input scale x weight scale / result scale",
                       getScale(op.getInput()) * static_cast<float>(scale) /
                           getScale(op.getResult()),
                       -32, 8))
      return error;
  }
  return checkAccumulator(filter, biasOp);
}

Error ConvolutionOp::checkOwnLimits() { return checkWeighted(*this); }
Error FullyConnectedOp::checkOwnLimits() { return checkWeighted(*this); }

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

Error ConvertOp::checkOwnLimits() {
  if (isQuantized(getInput()) != isQuantized(getResult()))
    return Error::success();
  return makeError("one side must be float and the other quantized");
}

static Error checkSum(Operation *op) {
  Value result = op->getResult(0);
  if (!isQuantized(result))
    return Error::success();
  for (Value operand : op->getOperands())
    if (Error error = checkRatio("operand scale / result scale",
                                 getScale(operand) / getScale(result), -10, 8))
      return error;
  return Error::success();
}

Error AddOp::checkOwnLimits() { return checkSum(*this); }
Error SubtractOp::checkOwnLimits() { return checkSum(*this); }

Error MultiplyOp::checkOwnLimits() {
  if (!isQuantized(getResult()))
    return Error::success();
  return checkRatio(
      "product of the operand scales / result scale",
      getScale(getLhs()) * getScale(getRhs()) / getScale(getResult()), -16, 8);
}

Error ClampOp::checkOwnLimits() { return checkSameElementType(*this); }

//===----------------------------------------------------------------------===//
// Pools, reductions and data movement
//===----------------------------------------------------------------------===//

Error MaxPoolingOp::checkOwnLimits() {
  if (llvm::product_of(getKernel()) == 1)
    return makeError("XNNPACK has no max pool with a 1 x 1 kernel");
  bool dilated = false, padded = false;
  for (const Window &window : getWindows()) {
    if (window.stride > window.size)
      return makeError("XNNPACK has no max pool with a stride, {0}, above its "
                       "kernel, {1}",
                       window.stride, window.size);
    dilated |= window.dilation > 1;
    padded |= window.padBegin > 0 || window.padEnd > 0;
  }
  // The element that it reads in place of padding can lie outside the input.
  if (dilated && padded)
    return makeError("XNNPACK cannot pad a dilated max pool");
  return checkSameElementType(*this);
}

Error AveragePoolingOp::checkOwnLimits() {
  if (isQuantized(getInput()))
    return makeError("XNNPACK has no average pool in int8");
  // XNNPACK keeps the output rows that reach into the top padding apart from
  // those that reach into the bottom one, and mixes them up if they overlap.
  Window rows = getWindows().front();
  if (rows.padEnd > 0 &&
      llvm::divideCeilSigned(rows.padBegin, rows.stride) +
              llvm::divideCeilSigned(rows.padEnd, rows.stride) >
          getType().getDimSize(1))
    return makeError("XNNPACK cannot average a window that is padded both "
                     "above and below");
  return Error::success();
}

Error MeanOp::checkOwnLimits() {
  int64_t count = getInput().getType().getNumElements() /
                  getResult().getType().getNumElements();
  if (isQuantized(getInput()) && count >= (1 << 23))
    return makeError("a sum of {0} elements may overflow 32 bits", count);
  // Equal values are the worst case: 2^16 of them lose 0.06%, and 2^20 lose 1%.
  if (!isQuantized(getInput()) && count > (1 << 16))
    return makeError("XNNPACK loses precision in a float sum of {0} elements",
                     count);
  return Error::success();
}

Error ReshapeOp::checkOwnLimits() { return checkSameElementType(*this); }

Error TransposeOp::checkOwnLimits() {
  if (getPermutation().empty())
    return makeError("XNNPACK cannot transpose a tensor of rank 0");
  return checkSameElementType(*this);
}
