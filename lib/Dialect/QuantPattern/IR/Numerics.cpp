//===- Numerics.cpp - Quantization at compile time ------------------------===//

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "qopt/Support/Clones.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Permute.h"

#include <atomic>

#include <fp16.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static constexpr float maxHalf = 65504;

/// Rounds ties to even, then saturates. Clamping comes first here, which gives
/// the same result and keeps the value small enough to round by an addition;
/// unlike `nearbyint`, that vectorizes on any x86-64.
static int32_t quantize(float value, QParams params, int32_t min, int32_t max) {
  constexpr float dropsFraction = 0x1.8p23f;
  float scaled = value / params.scale;
  scaled = std::max(static_cast<float>(min - params.zeroPoint), scaled);
  scaled = std::min(static_cast<float>(max - params.zeroPoint), scaled);
  return static_cast<int32_t>(scaled + dropsFraction - dropsFraction) +
         params.zeroPoint;
}

QOPT_VECTOR_CLONES static void quantizeRun(ArrayRef<float> values,
                                           QParams params, int32_t min,
                                           int32_t max, uint8_t *to) {
  llvm::transform(values, to, [=](float value) {
    return static_cast<uint8_t>(quantize(value, params, min, max));
  });
}

/// Floats of one sign order as their bits do, with NaN beyond infinity.
QOPT_VECTOR_CLONES static Interval findRange(ArrayRef<uint32_t> bits) {
  uint32_t least = llvm::bit_cast<uint32_t>(-0.0f);
  int32_t greatest = 0;
  for (uint32_t value : bits) {
    least = std::max(least, value);
    greatest = std::max(greatest, static_cast<int32_t>(value));
  }
  return {llvm::bit_cast<float>(least), llvm::bit_cast<float>(greatest)};
}

int32_t quant_pattern::getSymmetricZeroPoint(StorageAttr storage) {
  return llvm::divideCeilSigned(storage.getMin() + storage.getMax(), 2);
}

int32_t quant_pattern::getSymmetricSteps(StorageAttr storage) {
  return storage.getMax() - getSymmetricZeroPoint(storage);
}

int8_t quant_pattern::getHeadroom(StorageAttr storage) {
  int64_t factor = 1;
  while (llvm::isInt<8>(storage.getMin() * factor * 2) &&
         llvm::isInt<8>(storage.getMax() * factor * 2))
    factor *= 2;
  return static_cast<int8_t>(factor);
}

QParams quant_pattern::chooseQParams(Interval range, StorageAttr storage,
                                     bool symmetric, float leastScale) {
  if (storage.isFloat()) {
    float excess = std::max(-range.min, range.max) / storage.getMax();
    return {excess > 1 ? std::exp2(std::ceil(std::log2(excess))) : 1, 0};
  }
  int32_t min = storage.getMin(), max = storage.getMax();
  auto steps =
      static_cast<float>(symmetric ? getSymmetricSteps(storage) : max - min);
  // Dividing before subtracting keeps the widest ranges from overflowing.
  float scale = symmetric ? std::max(-range.min, range.max) / steps
                          : range.max / steps - range.min / steps;
  scale = range.min == range.max ? scaleOfZeros : std::max(scale, minScale);
  scale = std::max(scale, leastScale);
  if (symmetric)
    return {scale, getSymmetricZeroPoint(storage)};
  return {scale, quantize(-range.min, {scale, min}, min, max)};
}

float quant_pattern::getMinScale(ObserverOp observer) {
  FloatAttr scale =
      QuantPatternDialect::MinScaleAttrHelper(observer.getContext())
          .getAttr(observer);
  return scale ? scale.getValue().convertToFloat() : 0;
}

float quant_pattern::roundUpToBFloat16(float scale) {
  return llvm::bit_cast<float>((llvm::bit_cast<uint32_t>(scale) + 0xffff) &
                               0xffff0000);
}

llvm::Expected<BlockQParams> BlockQParams::read(Value scale, Value zeroPoint,
                                                StorageAttr storage) {
  ElementsAttr scaleAttr = matchConstant(scale);
  ElementsAttr zeroPointAttr = matchConstant(zeroPoint);
  if (!scaleAttr || !zeroPointAttr)
    return makeError("the scale and the zero point are not constants");
  llvm::Expected<ConstantData> scales = ConstantData::read(scaleAttr);
  if (!scales)
    return scales.takeError();
  llvm::Expected<ConstantData> zeroPoints = ConstantData::read(zeroPointAttr);
  if (!zeroPoints)
    return zeroPoints.takeError();

  BlockQParams params{llvm::to_vector(scaleAttr.getShapedType().getShape()),
                      scales->getValues<float>().vec(),
                      zeroPoints->getValues<int32_t>().vec()};
  for (float value : params.scales)
    if (!std::isnormal(value) || value < 0)
      return makeError("scale {0:e} is not a positive, normal number", value);
  for (int32_t value : params.zeroPoints)
    if (value < storage.getMin() || value > storage.getMax())
      return makeError("zero point {0} is outside the storage's range", value);
  return params;
}

llvm::Error
quant_pattern::includeBlockRanges(ElementsAttr attr,
                                  ArrayRef<int64_t> blockShape,
                                  MutableArrayRef<Interval> ranges) {
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (!data)
    return data.takeError();

  ArrayRef<uint32_t> bits = data->getValues<uint32_t>();
  std::atomic<bool> finite = true;
  forEachRun(attr.getShapedType().getShape(), blockShape,
             [&](int64_t block, int64_t begin, int64_t end) {
               Interval range = findRange(bits.slice(begin, end - begin));
               if (!std::isfinite(range.min) || !std::isfinite(range.max))
                 finite = false;
               ranges[block].include(range);
             });
  return finite ? llvm::Error::success()
                : makeError("it holds NaN or infinity");
}

/// Applies `convert(run, params, result)` to the constant input of a `quantize`
/// or `dequantize`.
template <typename From, typename To, typename QDQOp, typename Convert>
static llvm::Expected<ElementsAttr> evaluateQDQ(QDQOp op, Convert convert) {
  llvm::Expected<ElementsAttr> input = evaluateConstantData(op.getInput());
  if (!input)
    return input.takeError();
  llvm::Expected<ConstantData> data = ConstantData::read(*input);
  if (!data)
    return data.takeError();
  llvm::Expected<BlockQParams> blocks =
      BlockQParams::read(op.getScale(), op.getZeroPoint(), op.getStorage());
  if (!blocks)
    return blocks.takeError();

  ArrayRef<From> from = data->getValues<From>();
  return generateElements<To>(op.getType(), [&](To *to) {
    forEachRun(op.getType().getShape(), blocks->shape,
               [&](int64_t block, int64_t begin, int64_t end) {
                 convert(
                     from.slice(begin, end - begin),
                     QParams{blocks->scales[block], blocks->zeroPoints[block]},
                     to + begin);
               });
  });
}

/// Turns `convert(element, params)` into a conversion of runs.
template <typename Convert>
static auto forEachElement(Convert convert) {
  return [=](auto run, QParams params, auto *to) {
    llvm::transform(run, to, [=](auto x) { return convert(x, params); });
  };
}

bool quant_pattern::isConstantData(Value value) {
  auto hasFixedParams = [](auto op) {
    return op.getScale().template getDefiningOp<QParamsOp>() ||
           (matchConstant(op.getScale()) && matchConstant(op.getZeroPoint()));
  };
  if (auto op = value.getDefiningOp<DequantizeOp>(); op && hasFixedParams(op))
    value = op.getInput();
  if (auto op = value.getDefiningOp<QuantizeOp>(); op && hasFixedParams(op))
    value = op.getInput();
  return static_cast<bool>(matchConstant(value));
}

ObserverOp
quant_pattern::getCalibratedObserver(QuantizeOp op,
                                     SymbolTableCollection &symbols) {
  auto params = op.getScale().getDefiningOp<QParamsOp>();
  if (!params || matchConstant(op.getInput()) ||
      llvm::is_contained(op.getType().getShape(), 0))
    return nullptr;
  auto observer =
      symbols.lookupNearestSymbolFrom<ObserverOp>(op, params.getObserverAttr());
  return observer.getMethod() == ObserverMethod::Fixed ? nullptr : observer;
}

Value quant_pattern::getDynamicSource(DequantizeOp op) {
  auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
  auto choose = op.getScale().getDefiningOp<ChooseQParamsOp>();
  auto takesChoice = [&](auto qdq) {
    return llvm::equal(qdq->getOperands().drop_front(), choose.getResults()) &&
           qdq.getStorage() == choose.getStorage();
  };
  return quantize && choose && choose.getInput() == quantize.getInput() &&
                 takesChoice(quantize) && takesChoice(op)
             ? choose.getInput()
             : nullptr;
}

llvm::Expected<ElementsAttr> quant_pattern::evaluateConstantData(Value value) {
  if (auto op = value.getDefiningOp<QuantizeOp>()) {
    if (op.getStorage().isFloat())
      return evaluateQDQ<float, uint16_t>(
          op, forEachElement([](float real, QParams params) {
            return fp16_ieee_from_fp32_value(
                std::min(std::max(-maxHalf, real / params.scale), maxHalf));
          }));
    int32_t min = op.getStorage().getMin(), max = op.getStorage().getMax();
    return evaluateQDQ<float, uint8_t>(
        op, [=](ArrayRef<float> run, QParams params, uint8_t *to) {
          quantizeRun(run, params, min, max, to);
        });
  }
  if (auto op = value.getDefiningOp<DequantizeOp>()) {
    if (op.getStorage().isFloat())
      return evaluateQDQ<uint16_t, float>(
          op, forEachElement([](uint16_t bits, QParams params) {
            return fp16_ieee_to_fp32_value(bits) * params.scale;
          }));
    bool isSigned = op.getStorage().isSigned();
    return evaluateQDQ<uint8_t, float>(
        op, forEachElement([=](uint8_t bits, QParams params) {
          int32_t stored = isSigned ? llvm::SignExtend32<8>(bits) : bits;
          return static_cast<float>(stored - params.zeroPoint) * params.scale;
        }));
  }
  if (ElementsAttr attr = matchConstant(value))
    return attr;
  return makeError("it is not a constant");
}
