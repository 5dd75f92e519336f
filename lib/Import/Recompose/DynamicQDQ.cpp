//===- DynamicQDQ.cpp - Parameters that each run chooses ------------------===//
//
// torchao writes `choose_qparams`, `quantize` and `dequantize` in arithmetic,
// and so they reach linalg.
//
//===----------------------------------------------------------------------===//

#include "Recompose.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using namespace mlir::qopt::quant_pattern;

/// A scale may be kept from being smaller than this.
static constexpr float maxEpsilon = 1e-4f;

namespace {
/// Rows that are rounded to bytes, each with parameters of its own.
struct DynamicBytes {
  static std::optional<DynamicBytes> match(Value bytes);
  Value dequantize(NNBuilder &b) const;

  Value input, scale;
  /// Null if the parameters are symmetric.
  Value zeroPoint;
  float min = -INFINITY, max = INFINITY;
};
} // namespace

/// Looks through reshapes and conversions.
static Value skipCasts(Value value) {
  while (auto convert = skipReshapes(value).getDefiningOp<ConvertOp>())
    value = convert.getInput();
  return skipReshapes(value);
}

/// Narrows the bounds to those of the clamps that it looks through.
static Value skipClamps(Value value, float &min, float &max) {
  while (auto clamp = skipReshapes(value).getDefiningOp<ClampOpInterface>()) {
    min = std::max(min, clamp.getBounds().first);
    max = std::min(max, clamp.getBounds().second);
    value = clamp->getOperand(0);
  }
  return skipReshapes(value);
}

/// Whether `value` is the greatest or else the least of each row and zero.
template <typename ExtremumOp>
static bool isEndOfRange(Value value, Value rows) {
  float min = -INFINITY, max = INFINITY;
  auto op = skipClamps(value, min, max).getDefiningOp<ExtremumOp>();
  std::pair<float, float> wanted(0, INFINITY);
  if (std::is_same_v<ExtremumOp, AminOp>)
    wanted = {-INFINITY, 0};
  return op && std::pair(min, max) == wanted &&
         skipReshapes(op.getInput()) == skipReshapes(rows) &&
         getSizes(op.getInput()).back() == getSizes(rows).back() &&
         op.getAxes() == ArrayRef<int64_t>(op.getType().getRank() - 1);
}

static bool choosesAsQoptDoes(const DynamicBytes &bytes) {
  float least = -INFINITY, greatest = INFINITY;
  Affine scale = Affine::match(skipClamps(bytes.scale, least, greatest));
  Operation *span = skipReshapes(scale.base).getDefiningOp();
  if (least > maxEpsilon || greatest != INFINITY || scale.offset != 0 ||
      !isa_and_present<MaximumOp, SubOp>(span))
    return false;
  double steps = bytes.max - bytes.min;
  if (!bytes.zeroPoint) {
    auto depth = span->getOperand(0).getDefiningOp<NegOp>();
    return isa<MaximumOp>(span) && depth &&
           isEndOfRange<AminOp>(depth.getInput(), bytes.input) &&
           isEndOfRange<AmaxOp>(span->getOperand(1), bytes.input) &&
           isClose(2 / scale.factor, steps);
  }

  // The zero point is `min - round(least / scale)`.
  float min = bytes.min, max = bytes.max;
  auto shift =
      skipClamps(skipCasts(bytes.zeroPoint), min, max).getDefiningOp<SubOp>();
  auto whole = shift ? shift.getRhs().getDefiningOp<RoundOp>() : nullptr;
  auto depth = whole ? whole.getInput().getDefiningOp<DivOp>() : nullptr;
  return isa<SubOp>(span) && depth &&
         matchNumber(shift.getLhs()) == bytes.min &&
         skipReshapes(depth.getRhs()) == skipReshapes(bytes.scale) &&
         isEndOfRange<AminOp>(depth.getLhs(), bytes.input) &&
         isEndOfRange<AmaxOp>(span->getOperand(0), bytes.input) &&
         isEndOfRange<AminOp>(span->getOperand(1), bytes.input) &&
         isClose(1 / scale.factor, steps);
}

/// Whether `value` has one element for each row of `rows`.
static bool isPerRow(Value value, Value rows) {
  return !getShape(rows).empty() &&
         Reduction{rows, {static_cast<int64_t>(getShape(rows).size()) - 1}}
             .isAlignedWith(value);
}

/// `clamp(round(x / scale) + zero_point)`.
std::optional<DynamicBytes> DynamicBytes::match(Value bytes) {
  DynamicBytes found;
  Value steps = skipClamps(skipCasts(bytes), found.min, found.max);
  if (auto shift = steps.getDefiningOp<AddOp>()) {
    steps = shift.getLhs();
    if (matchNumber(shift.getRhs()) != 0)
      found.zeroPoint = shift.getRhs();
  }
  auto whole = steps.getDefiningOp<RoundOp>();
  Operation *scaling = whole ? whole.getInput().getDefiningOp() : nullptr;
  if (!isa_and_present<DivOp, MulOp>(scaling) || found.min < INT8_MIN ||
      found.max > INT8_MAX || found.min > -1 || found.max < 1)
    return std::nullopt;
  found.input = scaling->getOperand(0);
  found.scale = scaling->getOperand(1);
  if (!isPerRow(found.scale, found.input) ||
      (found.zeroPoint && !isPerRow(found.zeroPoint, found.input)) ||
      getShape(found.input).back() != getShape(bytes).back())
    return std::nullopt;
  if (isa<MulOp>(scaling)) {
    auto inverse = skipReshapes(found.scale).getDefiningOp<DivOp>();
    if (!inverse || matchNumber(inverse.getLhs()) != 1)
      return std::nullopt;
    found.scale = inverse.getRhs();
  }
  return choosesAsQoptDoes(found) ? std::optional(found) : std::nullopt;
}

Value DynamicBytes::dequantize(NNBuilder &b) const {
  auto storage =
      StorageAttr::get(b.getContext(), StorageKind::I8,
                       static_cast<int32_t>(min), static_cast<int32_t>(max));
  Sizes sizes = getSizes(input), rows = sizes;
  rows.back() = 1;
  auto choice = ChooseQParamsOp::create(
      b, getTensorType(rows, b.getF32Type()),
      getTensorType(rows, b.getI32Type()), input, storage,
      /*symmetric=*/!zeroPoint, /*key=*/nullptr);
  Value bytes =
      QuantizeOp::create(b, getTensorType(sizes, b.getI8Type()), input,
                         choice.getScale(), choice.getZeroPoint(), storage);
  return DequantizeOp::create(b, input.getType(), bytes, choice.getScale(),
                              choice.getZeroPoint(), storage);
}

/// On a processor with VNNI, torchao adds 128 to the bytes, and the layer's
/// bias takes that off again. Gives the bytes from before, or null.
static Value skipUnsignedShift(Value bytes, LinearOp layer) {
  auto shift = skipCasts(bytes).getDefiningOp<AddOp>();
  auto weight = layer.getWeight().getDefiningOp<DequantizeOp>();
  if (!shift || matchInteger(shift.getRhs()) != 128 || !layer.getBias() ||
      !weight || !weight.getStorage().isSigned() ||
      matchNumber(weight.getScale()) != 1 ||
      matchInteger(weight.getZeroPoint()) != 0)
    return nullptr;
  auto rows = readIntegers(weight.getInput());
  auto bias = readFloats(layer.getBias(), getShape(layer.getBias()));
  if (!rows || !bias)
    return nullptr;
  size_t depth = getShape(weight).back();
  for (auto [row, offset] : llvm::enumerate(*bias)) {
    int64_t sum = llvm::sum_of(ArrayRef(*rows).slice(row * depth, depth));
    if (offset != static_cast<float>(-128 * sum))
      return nullptr;
  }
  return shift.getLhs();
}

/// `(bytes - zero_point) * scale`, or a layer's sums of the bytes times that.
Value qopt::recomposeDynamicQDQ(NNBuilder &b, Operation *op) {
  if (!isa<MulOp>(op) || !isPerRow(op->getOperand(1), op->getOperand(0)))
    return nullptr;
  Value steps = op->getOperand(0), zeroPoint;
  auto layer = skipReshapes(steps).getDefiningOp<LinearOp>();
  if (layer) {
    auto widen = skipReshapes(layer.getInput()).getDefiningOp<DequantizeOp>();
    if (!widen || matchNumber(widen.getScale()) != 1 ||
        matchInteger(widen.getZeroPoint()) != 0 ||
        getShape(layer).back() != getShape(steps).back() ||
        getShape(layer.getInput()).back() != getShape(widen).back())
      return nullptr;
    steps = widen.getStorage().isSigned()
                ? (layer.getBias() ? nullptr : widen.getInput())
                : skipUnsignedShift(widen.getInput(), layer);
    if (!steps)
      return nullptr;
  } else if (auto shift = steps.getDefiningOp<SubOp>()) {
    steps = shift.getLhs();
    zeroPoint = matchNumber(shift.getRhs()) == 0 ? nullptr : shift.getRhs();
  }
  std::optional<DynamicBytes> bytes = DynamicBytes::match(steps);
  if (!bytes || skipReshapes(bytes->scale) != skipReshapes(op->getOperand(1)) ||
      (zeroPoint && bytes->zeroPoint
           ? skipCasts(zeroPoint) != skipCasts(bytes->zeroPoint) ||
                 !isPerRow(zeroPoint, steps)
           : zeroPoint != bytes->zeroPoint))
    return nullptr;

  // A layer is matched with the q/dq ops right before it.
  bytes->input = b.reshape(bytes->input, layer ? getSizes(layer.getInput())
                                               : getSizes(op->getResult(0)));
  Value result = bytes->dequantize(b);
  if (layer)
    result =
        b.make<LinearOp>(getSizes(layer), result, layer.getWeight(), Value());
  return b.reshape(result, getSizes(op->getResult(0)));
}
