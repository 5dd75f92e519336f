//===- WeightedLimits.cpp - Limits of nodes with a filter -----------------===//

#include "Limits.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Packing.h"
#include "qopt/Support/Verification.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using llvm::Error;

llvm::Expected<FilterScales> FilterScales::read(Value filter) {
  ArrayRef<int64_t> shape = getShape(filter);
  auto type = dyn_cast<quant::QuantizedType>(getElementTypeOrSelf(filter));
  FilterScales result;
  bool symmetric = false;
  if (auto axis = dyn_cast_or_null<quant::UniformQuantizedPerAxisType>(type);
      axis && axis.getQuantizedDimension() == 0) {
    result.scales.assign(axis.getScales().begin(), axis.getScales().end());
    symmetric = llvm::all_of(axis.getZeroPoints(), std::logical_not<>());
  } else if (auto blocks =
                 dyn_cast_or_null<quant::UniformQuantizedSubChannelType>(type);
             blocks && shape.size() == 2 &&
             blocks.getScales().getElementType().isF32() &&
             blocks.getScales().getType().getRank() == 2) {
    llvm::append_range(result.scales, blocks.getScales().getValues<float>());
    result.groups = blocks.getScales().getType().getDimSize(1);
    symmetric = blocks.getZeroPoints().isSplat() &&
                blocks.getZeroPoints().getSplatValue<APInt>().isZero();
  }
  if (static_cast<int64_t>(result.scales.size()) != shape[0] * result.groups ||
      !isSignedByte(type) || shape.back() % result.groups != 0)
    return makeError("XNNPACK needs i8 weights, scaled by output channel");
  if (!symmetric)
    return makeError("XNNPACK needs symmetric weights, with zero point 0");
  for (float scale : result.scales)
    if (!std::isnormal(scale) || scale < 0)
      return makeError("XNNPACK cannot use the weight scale {0:e2}", scale);
  result.fitsFourBits =
      type.getStorageTypeMin() >= -8 && type.getStorageTypeMax() <= 7;
  return result;
}

/// `bias` is null unless it is added in integers.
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

static Error checkDynamic(Value filter, const FilterScales &scales) {
  if (scales.groups == 1)
    return checkAccumulator(filter, nullptr);
  if (!scales.fitsFourBits)
    return makeError("XNNPACK takes weights in groups only in 4 bits");
  if (int64_t size = getShape(filter).back() / scales.groups; size % 32 != 0)
    return makeError("XNNPACK needs groups of a multiple of 32, not {0}", size);
  if (!llvm::all_of(scales.scales, isBrainFloat))
    return makeError("XNNPACK needs the scales of groups in bfloat16");
  return Error::success();
}

static Error checkStatic(Operation *op, Value filter, ConstantOp bias,
                         const FilterScales &scales) {
  if (scales.groups != 1)
    return makeError("XNNPACK takes weights in groups only with dynamic "
                     "activations");
  if (!isQuantized(op->getResult(0)))
    return checkAccumulator(filter, nullptr);
  for (float scale : scales.scales)
    if (Error error = checkRatio("input scale x weight scale / result scale",
                                 getScale(op->getOperand(0)) * scale /
                                     getScale(op->getResult(0)),
                                 -32, 8))
      return error;
  return checkAccumulator(filter, bias);
}

template <typename WeightedOp>
static Error checkWeighted(WeightedOp op) {
  Value filter = op.getFilter(), bias = op.getBias();
  Type filterType = getElementTypeOrSelf(filter);
  bool isStatic = isQuantized(op.getInput());
  if (isStatic && op.getDynamic())
    return makeError("a dynamic layer needs a float input");
  bool isRounded = isQuantized(op.getResult());
  if (bias && isRounded && !getElementTypeOrSelf(bias).isSignlessInteger(32))
    return makeError("a quantized result needs an i32 bias");
  if (bias && !isRounded && !getElementTypeOrSelf(bias).isF32())
    return makeError("a float result needs a float bias");

  bool computesInFloat = !isStatic && !op.getDynamic();
  auto biasOp = bias ? bias.getDefiningOp<ConstantOp>() : ConstantOp();
  bool mayVary = std::is_same_v<WeightedOp, FullyConnectedOp> &&
                 computesInFloat && filterType.isF32();
  if (!mayVary && (!filter.getDefiningOp<ConstantOp>() || (bias && !biasOp)))
    return makeError("XNNPACK needs a constant filter and bias");
  if (computesInFloat && (filterType.isF32() || filterType.isF16()))
    return Error::success();

  llvm::Expected<FilterScales> scales = FilterScales::read(filter);
  if (!scales || computesInFloat)
    return scales.takeError();
  return isStatic ? checkStatic(op, filter, biasOp, *scales)
                  : checkDynamic(filter, *scales);
}

Error ConvolutionOp::checkOwnLimits() { return checkWeighted(*this); }

Error DeconvolutionOp::checkOwnLimits() {
  for (auto [window, size] :
       llvm::zip(getWindows(), getType().getShape().slice(1, 2))) {
    if (-window.padEnd >= window.stride)
      return makeError("XNNPACK needs an output padding below the stride");
    // It would write outside the result for the phases of the stride that have
    // no element.
    if ((ShapedType::isStatic(size) ? size : window.getTransposedSize(1)) <
        window.stride)
      return makeError("XNNPACK needs a result of at least the stride's size");
  }
  return checkWeighted(*this);
}

Error FullyConnectedOp::checkOwnLimits() { return checkWeighted(*this); }
