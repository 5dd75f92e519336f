//===- XNNLimits.cpp - What XNNPACK can run correctly ---------------------===//
//
// XNNPACK guards most bounds on scales only with assertions, so a release build
// accepts a graph that breaks them and computes nonsense. The messages here are
// the reasons that users read in the report.
//
//===----------------------------------------------------------------------===//

#include "Limits.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using llvm::Error;

//===----------------------------------------------------------------------===//
// Limits of all nodes
//===----------------------------------------------------------------------===//

static Error checkShape(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  if (type.getRank() > maxRank)
    return makeError("rank {0} exceeds XNNPACK's {1}", type.getRank(), maxRank);
  if (!hasKnownSizes(type))
    return makeError("shape {0} has sizes of unknown origin",
                     formatShape(type.getShape()));
  if (llvm::is_contained(type.getShape(), 0))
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
  bool hasFilter = isa<ConvolutionOp, DeconvolutionOp, FullyConnectedOp>(op);
  if (hasFilter)
    values = {values.front(), result};
  bool mayMix = isa<ConvertOp>(op) || (hasFilter && !isQuantized(result));
  for (Value value : values) {
    if (Error error = checkActivation(value))
      return error;
    if (isQuantized(value) != isQuantized(result) && !mayMix)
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

Error xnn::checkRatio(StringRef what, float ratio, int minLog2, int maxLog2) {
  if (ratio >= std::ldexp(1.0f, minLog2) && ratio < std::ldexp(1.0f, maxLog2))
    return Error::success();
  return makeError("{0} is {1:e2}, outside XNNPACK's [2^{2}, 2^{3})", what,
                   ratio, minLog2, maxLog2);
}

static Error checkSameElementType(Operation *op) {
  Type result = getElementTypeOrSelf(op->getResult(0));
  for (Value operand : op->getOperands())
    if (getElementTypeOrSelf(operand) != result)
      return makeError("XNNPACK needs equal parameters for input and result");
  return Error::success();
}

static Error checkIsFloat(Operation *op, StringRef what) {
  if (isQuantized(op->getResult(0)))
    return makeError("XNNPACK has no {0} in int8", what);
  return Error::success();
}

static Error checkHasDimensions(Operation *op) {
  if (getShape(op->getResult(0)).empty())
    return makeError("XNNPACK cannot {0} a tensor of rank 0",
                     op->getName().stripDialect());
  return checkSameElementType(op);
}

Error BatchMatrixMultiplyOp::checkOwnLimits() {
  if (getLhs().getType().getRank() != getRhs().getType().getRank())
    return makeError("XNNPACK needs operands of one rank");
  return checkIsFloat(*this, "batched matrix product");
}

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

Error DivideOp::checkOwnLimits() { return checkIsFloat(*this, "division"); }

Error MaximumOp::checkOwnLimits() { return checkIsFloat(*this, "maximum"); }

Error MinimumOp::checkOwnLimits() { return checkIsFloat(*this, "minimum"); }

Error UnaryOp::checkOwnLimits() {
  // The other functions are looked up in a table, at any scales.
  if (getKind() != UnaryKind::LeakyRelu || !isQuantized(getResult()))
    return Error::success();
  float ratio = getScale(getInput()) / getScale(getResult());
  if (Error error = checkRatio("input scale / result scale", ratio, -8, 7))
    return error;
  float slope = ratio * getAlpha().convertToFloat();
  // The kernels negate it in 256ths, in 16 bits.
  if (slope < -127)
    slope = std::nearbyint(slope * 256) / 256;
  return checkRatio("slope x input scale / result scale", std::abs(slope), -8,
                    7);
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
  if (Error error = checkIsFloat(*this, "average pool"))
    return error;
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

static Size countTerms(Value input, ArrayRef<int64_t> axes) {
  Size size = 1;
  for (int64_t axis : axes)
    size = size * getShape(input)[axis];
  return size;
}

/// XNNPACK adds one term after the other in f32. Equal terms are the worst
/// case: 2^11 of them lose 0.002%, 2^16 lose 0.06%, and 2^20 lose 1%. New IR
/// keeps to the first bound. The verifier allows the second, for stored IR.
static constexpr int64_t maxPreciseTerms = 1 << 11, maxFloatTerms = 1 << 16;

bool xnn::isLongFloatSum(Value input, ArrayRef<int64_t> axes) {
  Size terms = countTerms(input, axes);
  return !isQuantized(input) &&
         (!terms.isStatic() || terms.getDim() > maxPreciseTerms);
}

Error MeanOp::checkOwnLimits() {
  // The runtime checks the bound on a dynamic size, which no real image
  // reaches.
  int64_t count = countTerms(getInput(), getAxes()).getDim();
  if (isQuantized(getInput()) && count >= (1 << 23))
    return makeError("a sum of {0} elements may overflow 32 bits", count);
  return Error::success();
}

Error SumOp::checkOwnLimits() {
  if (Error error = checkIsFloat(*this, "sum"))
    return error;
  Size terms = countTerms(getInput(), getAxes());
  if (!terms.isStatic())
    return makeError(
        "XNNPACK may lose precision in a float sum of dynamic length");
  if (terms.getDim() > maxFloatTerms)
    return makeError("XNNPACK loses precision in a float sum of {0} elements",
                     terms.getDim());
  return Error::success();
}

Error SoftmaxOp::checkOwnLimits() {
  if (Error error = checkIsFloat(*this, "softmax"))
    return error;
  return checkHasDimensions(*this);
}

Error ResizeBilinearOp::checkOwnLimits() {
  for (Value image : {getInput(), getResult()})
    if (*llvm::max_element(getShape(image).slice(1, 2)) >= (1 << 24))
      return makeError("XNNPACK cannot resize 2^24 or more rows or columns");
  return checkSameElementType(*this);
}

Error ConcatenateOp::checkOwnLimits() {
  if (getInputs().size() < 2 || getInputs().size() > maxConcatenated)
    return makeError("XNNPACK joins 2 to {0} tensors", maxConcatenated);
  return checkSameElementType(*this);
}

Error PadOp::checkOwnLimits() { return checkHasDimensions(*this); }

Error ReshapeOp::checkOwnLimits() { return checkSameElementType(*this); }

Error SliceOp::checkOwnLimits() { return checkHasDimensions(*this); }

Error TransposeOp::checkOwnLimits() { return checkHasDimensions(*this); }
