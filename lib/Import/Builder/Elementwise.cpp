//===- Elementwise.cpp - Build numbers and elementwise ops ----------------===//

#include "qopt/Import/NNBuilder.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static constexpr int64_t maxStoredIota = 1 << 16;

static Value lookThroughExpand(Value value) {
  auto repeat = value.getDefiningOp<ExpandOp>();
  return repeat ? repeat.getInput() : value;
}

std::optional<float> qopt::matchNumber(Value value) {
  value = lookThroughExpand(value);
  if (auto narrowed = value.getDefiningOp<arith::TruncFOp>();
      narrowed && value.getType().isF32())
    value = narrowed.getIn();
  if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number))) {
    bool losesInfo = false;
    number.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                   &losesInfo);
    return number.convertToFloat();
  }
  ElementsAttr attr = matchConstant(value);
  if (!attr || attr.getNumElements() != 1)
    return std::nullopt;
  auto numbers = readFloats(value, getShape(value));
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

std::optional<int64_t> qopt::matchInteger(Value value) {
  value = lookThroughExpand(value);
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return number.getBitWidth() == 1 ? number.getBoolValue()
                                     : number.trySExtValue();
  ElementsAttr attr = matchConstant(value);
  auto numbers =
      attr && attr.getNumElements() == 1 ? readIntegers(value) : std::nullopt;
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

std::optional<std::vector<int64_t>> qopt::readIntegers(Value value) {
  ElementsAttr attr = matchConstant(value);
  if (!attr || !attr.getElementType().isIntOrIndex())
    return std::nullopt;
  auto data = llvm::expectedToOptional(ConstantData::read(attr));
  if (!data)
    return std::nullopt;
  auto widen = [&](auto stored) {
    auto values = data->getValues<decltype(stored)>();
    return std::vector<int64_t>(values.begin(), values.end());
  };
  switch (attr.empty() ? 1 : data->getBytes().size() / attr.size()) {
  case 1:
    return widen(int8_t());
  case 2:
    return widen(int16_t());
  case 4:
    return widen(int32_t());
  case 8:
    return widen(int64_t());
  default:
    return std::nullopt;
  }
}

Value NNBuilder::number(float value) {
  return createConstant(
      *this, getLoc(),
      DenseElementsAttr::get(RankedTensorType::get({}, getF32Type()), value));
}

Value NNBuilder::integer(int64_t value, Type element) {
  return createConstant(
      *this, getLoc(),
      DenseElementsAttr::get(RankedTensorType::get({}, element),
                             APInt(element.getIntOrFloatBitWidth(), value,
                                   /*isSigned=*/true, /*implicitTrunc=*/true)));
}

Value NNBuilder::size(Size value) {
  if (value.isStatic())
    return integer(value.getDim(), getI64Type());
  Value scalar = arith::IndexCastOp::create(
      *this, getI64Type(), createSize(*this, getLoc(), value.normalize()));
  return makeOf<FillOp>(getI64Type(), {}, scalar);
}

Value NNBuilder::iota(Size count, size_t axis, size_t rank) {
  Sizes sizes(rank, 1);
  sizes[axis] = count;
  if (count.isStatic() && count.getDim() <= maxStoredIota)
    return createConstant(*this, getLoc(),
                          generateElements<int64_t>(
                              getTensor(sizes, getI64Type()), [&](int64_t *to) {
                                std::iota(to, to + count.getDim(), 0);
                              }));
  Value start = arith::ConstantIntOp::create(*this, 0, 64);
  Value step = arith::ConstantIntOp::create(*this, 1, 64);
  return makeOf<IotaOp>(getI64Type(), sizes, start, step, axis);
}

Value NNBuilder::map(ArrayRef<Value> operands,
                     function_ref<Value(ArrayRef<Value>)> build) {
  auto compact =
      llvm::map_to_vector(operands, [&](Value v) { return getCompact(v); });
  return expand(build(compact), broadcastSizes(operands));
}

Value NNBuilder::where(Value condition, Value yes, Value no) {
  return map({condition, yes, no}, [&](ArrayRef<Value> x) {
    if (std::optional<int64_t> holds = matchInteger(x[0]))
      return x[*holds ? 1 : 2];
    return makeOf<WhereOp>(getElementTypeOrSelf(yes), broadcastSizes(x), x[0],
                           x[1], x[2]);
  });
}

Value NNBuilder::logicalNot(Value condition) {
  return compare<EqOp>(condition, integer(0, getI8Type()));
}

Value NNBuilder::convert(Value value, Type element, bool isUnsigned) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  return map(value, [&](ArrayRef<Value> x) {
    return makeOf<ConvertOp>(element, getSizes(x[0]), x[0], /*boolean=*/false,
                             isUnsigned);
  });
}

Value NNBuilder::power(Value base, Value exponent) {
  std::optional<float> count = matchNumber(exponent);
  if (count != 2.0f && count != 3.0f)
    return binary<PowOp>(base, exponent);
  Value square = binary<MulOp>(base, base);
  return expand(count == 2.0f ? square : binary<MulOp>(square, base),
                broadcastSizes({base, exponent}));
}

Value NNBuilder::foldWithNaNAs(Operation *op, std::optional<float> nanAs) {
  if (nanAs)
    NNDialect::NanAsAttrHelper(context).setAttr(op, getF32FloatAttr(*nanAs));
  return fold(op);
}

Value NNBuilder::clamp(Value value, float min, float max,
                       std::optional<float> nanAs) {
  if (min == -INFINITY && max == INFINITY && !nanAs)
    return value;
  if (Value compact = getCompact(value); compact != value)
    return expand(clamp(compact, min, max, nanAs), getSizes(value));
  // TOSA writes a relu with the greatest float as its bound.
  if (min == 0 && max >= FLT_MAX) {
    auto relu = ReluOp::create(*this, value.getType(), value, OriginAttr());
    if (max == FLT_MAX)
      NNDialect::FiniteAttrHelper(context).setAttr(relu, getUnitAttr());
    return foldWithNaNAs(relu, nanAs);
  }
  OriginAttr origin;
  if (min <= -FLT_MAX && max >= FLT_MAX)
    origin = renameOrigin(nullptr, getStringAttr(finiteClampName));
  return foldWithNaNAs(HardtanhOp::create(*this, value.getType(), value,
                                          APFloat(min), APFloat(max), origin),
                       nanAs);
}

Value NNBuilder::extremum(Value lhs, Value rhs, bool isMaximum,
                          SkipsNaN skips) {
  if (matchNumber(lhs)) {
    std::swap(lhs, rhs);
    std::swap(skips.lhs, skips.rhs);
  }
  return map({lhs, rhs}, [&](ArrayRef<Value> x) {
    std::optional<float> bound = matchNumber(rhs);
    if (bound && !std::isnan(*bound))
      return clamp(x[0], isMaximum ? *bound : -INFINITY,
                   isMaximum ? INFINITY : *bound,
                   skips.lhs ? bound : std::nullopt);

    Type type = getTensor(broadcastSizes(x), getElementTypeOrSelf(lhs));
    Operation *op =
        isMaximum ? MaximumOp::create(*this, type, x[0], x[1], OriginAttr())
                        .getOperation()
                  : MinimumOp::create(*this, type, x[0], x[1], OriginAttr());
    SmallVector<int64_t> skipping;
    if (skips.lhs)
      skipping.push_back(0);
    if (skips.rhs)
      skipping.push_back(1);
    if (!skipping.empty())
      NNDialect::SkipsNanAttrHelper(context).setAttr(
          op, getDenseI64ArrayAttr(skipping));
    return fold(op);
  });
}
