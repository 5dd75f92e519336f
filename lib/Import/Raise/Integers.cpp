//===- Integers.cpp - Layers that compute in integers ---------------------===//

#include "Integers.h"

#include "Import/Linalg/QDQ.h"
#include "qopt/Support/Constants.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static QDQ getQDQ(NNBuilder &b, float scale, int64_t zeroPoint,
                  bool isSigned = true) {
  return {{{}, {scale}, {static_cast<int32_t>(zeroPoint)}},
          StorageAttr::get(b.getContext(),
                           isSigned ? StorageKind::I8 : StorageKind::U8)};
}

/// The parameters of the signed, per-tensor `quantize` that `bytes` come from.
static std::optional<QParams> findParameters(Value bytes) {
  while (nn::has<nn::Relayout>(bytes.getDefiningOp()))
    bytes = bytes.getDefiningOp()->getOperand(0);
  auto op = bytes.getDefiningOp<QuantizeOp>();
  if (!op || !op.getStorage().isSigned() || !getShape(op.getScale()).empty())
    return std::nullopt;
  std::optional<float> scale = matchNumber(op.getScale());
  std::optional<int64_t> zeroPoint = matchInteger(op.getZeroPoint());
  if (!scale || !zeroPoint)
    return std::nullopt;
  return QParams{*scale, static_cast<int32_t>(*zeroPoint)};
}

Dequantized qopt::dequantize(NNBuilder &b, Value bytes, int64_t zeroPoint,
                             bool isSigned) {
  // Floats are moved instead, as in a model that was quantized here.
  if (Operation *move = bytes.getDefiningOp();
      isa_and_present<nn::ExpandOp, nn::PermuteOp, nn::ReshapeOp>(move)) {
    auto [floats, scale] =
        dequantize(b, move->getOperand(0), zeroPoint, isSigned);
    auto permute = dyn_cast<nn::PermuteOp>(move);
    return {permute ? b.permute(floats, permute.getPermutation())
            : isa<nn::ReshapeOp>(move) ? b.reshape(floats, getSizes(bytes))
                                       : b.expand(floats, getSizes(bytes)),
            scale};
  }
  float scale = findParameters(bytes).value_or(QParams()).scale;
  return {getQDQ(b, scale, zeroPoint, isSigned).build(b, b.getLoc(), bytes),
          scale};
}

Value qopt::dequantizeWeight(NNBuilder &b, Value steps, Value scales) {
  auto shift = steps.getDefiningOp<nn::SubOp>();
  auto widen = (shift ? shift.getLhs() : steps).getDefiningOp<nn::ConvertOp>();
  if (!widen || !matchConstant(widen.getInput()) || widen.getIsUnsigned() ||
      !getElementTypeOrSelf(widen.getInput()).isInteger(8) ||
      broadcastSizes({steps, scales}) != getSizes(widen.getInput()))
    return nullptr;
  Value zeros =
      shift ? b.computeConstant(b.getCompact(shift.getRhs())) : b.number(0);
  scales = b.withRank(b.getCompact(scales), getShape(steps).size());
  SmallVector<int64_t> blocks = getDims(broadcastSizes({scales, zeros}));
  auto factors = readFloats(scales, blocks),
       offsets = readFloats(zeros, blocks);
  if (!factors || !offsets ||
      !llvm::all_of(*factors,
                    [](float x) { return x > 0 && std::isnormal(x); }) ||
      !llvm::all_of(*offsets, [](float x) {
        return x == std::clamp<float>(std::trunc(x), INT8_MIN, INT8_MAX);
      }))
    return nullptr;
  QDQ qdq = getQDQ(b, 1, 0);
  qdq.params = {
      blocks, std::move(*factors), {offsets->begin(), offsets->end()}};
  // Four bits get kernels of their own.
  if (std::optional<std::vector<int64_t>> bytes =
          readIntegers(widen.getInput());
      bytes && llvm::all_of(*bytes, llvm::isInt<4>) &&
      llvm::all_of(qdq.params.zeroPoints, llvm::isInt<4>))
    qdq.storage = StorageAttr::get(b.getContext(), StorageKind::I8, -8, 7);
  return qdq.build(b, b.getLoc(), widen.getInput());
}

Value qopt::quantize(NNBuilder &b, Value floats, float scale,
                     int64_t zeroPoint) {
  return getQDQ(b, scale, zeroPoint).build(b, b.getLoc(), floats);
}

/// Leaves out the bounds that `quantize` has itself.
static Value quantizeWithin(NNBuilder &b, Value floats, QParams params,
                            float min, float max) {
  auto toFloat = [&](float bound) {
    return (bound - static_cast<float>(params.zeroPoint)) * params.scale;
  };
  floats = b.clamp(floats, min <= INT8_MIN ? -INFINITY : toFloat(min),
                   max >= INT8_MAX ? INFINITY : toFloat(max), std::nullopt);
  return quantize(b, floats, params.scale, params.zeroPoint);
}

Value qopt::quantizeClamped(NNBuilder &b, Value steps) {
  float min = -INFINITY, max = INFINITY;
  while (auto clamp = steps.getDefiningOp<nn::ClampOpInterface>()) {
    auto [low, high] = clamp.getBounds();
    std::tie(min, max) =
        std::pair(std::clamp(low, min, max), std::clamp(high, min, max));
    steps = clamp->getOperand(0);
  }
  if (min < INT8_MIN || max > INT8_MAX)
    return nullptr;
  QParams params;
  if (auto shift = steps.getDefiningOp<nn::AddOp>();
      shift && shift.getLhs().getType() == shift.getType())
    if (std::optional<float> number = matchNumber(shift.getRhs());
        number &&
        *number == std::clamp<float>(std::trunc(*number), INT8_MIN, INT8_MAX)) {
      params.zeroPoint = static_cast<int32_t>(*number);
      steps = shift.getLhs();
    }
  return quantizeWithin(b, steps, params, min, max);
}

Value qopt::clampQuantized(NNBuilder &b, Value bytes, int64_t min,
                           int64_t max) {
  auto op = bytes.getDefiningOp<QuantizeOp>();
  std::optional<QParams> params = findParameters(bytes);
  if (!op || !params || !op.getStorage().hasFullRange())
    return nullptr;
  return quantizeWithin(b, op.getInput(), *params, static_cast<float>(min),
                        static_cast<float>(max));
}

Value qopt::applyToFloats(NNBuilder &b, Value bytes, int64_t number,
                          function_ref<Value(Value, float)> apply) {
  int64_t zeroPoint = findParameters(bytes)
                          .value_or(QParams{1, static_cast<int32_t>(number)})
                          .zeroPoint;
  auto [floats, scale] = dequantize(b, bytes, zeroPoint);
  Value result = apply(floats, static_cast<float>(number - zeroPoint) * scale);
  return result ? quantize(b, result, scale, zeroPoint) : nullptr;
}

Value qopt::scale(NNBuilder &b, Value value, float factor) {
  return factor == 1 ? value : b.binary<nn::MulOp>(value, b.number(factor));
}

Value qopt::toFloats(NNBuilder &b, Value value) {
  std::optional<QParams> params = findParameters(value);
  if (!params)
    return b.convert(value, b.getF32Type());
  auto [floats, factor] = dequantize(b, value, params->zeroPoint);
  floats = scale(b, floats, 1 / factor);
  return params->zeroPoint == 0
             ? floats
             : b.binary<nn::AddOp>(
                   floats, b.number(static_cast<float>(params->zeroPoint)));
}
