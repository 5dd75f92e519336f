//===- MatchQDQ.cpp - Q/dq ops that are linalg ops ------------------------===//
//
// These are the bodies that torch-mlir writes:
//
//   fptosi(min(max(roundeven(x / scale) + zero_point, least), greatest))
//   sitofp(extsi(q) - zero_point) * scale
//
//===----------------------------------------------------------------------===//

#include "QDQ.h"
#include "qopt/Import/NNBuilder.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
/// The values that a scalar of the body takes, in blocks of the op's loops.
struct Parameter {
  SmallVector<int64_t> shape;
  std::vector<double> values;
};

/// The scalars that a body applies to its element. The zero point may be null.
struct Roles {
  Value scale, zeroPoint;
  StorageAttr storage;
};
} // namespace

/// If `value` is the result of one of `Ops`, replaces it by that op's first
/// operand, and gives the last.
template <typename... Ops>
static Value peel(Value &value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<Ops...>(op))
    return nullptr;
  value = op->getOperand(0);
  return op->getOperands().back();
}

template <typename T>
static std::vector<double> widen(const ConstantData &data) {
  return {data.getValues<T>().begin(), data.getValues<T>().end()};
}

static std::optional<std::vector<double>> readNumbers(Value tensor) {
  ElementsAttr attr = matchConstant(tensor);
  if (!attr)
    return std::nullopt;
  auto data = llvm::expectedToOptional(ConstantData::read(attr));
  if (!data)
    return std::nullopt;
  Type type = attr.getElementType();
  if (type.isF32() || type.isF64())
    return type.isF32() ? widen<float>(*data) : widen<double>(*data);
  if (type.isInteger(32) || type.isInteger(64))
    return type.isInteger(32) ? widen<int32_t>(*data) : widen<int64_t>(*data);
  return type.isInteger(8) ? std::optional(widen<int8_t>(*data)) : std::nullopt;
}

static std::optional<Parameter> readParameter(linalg::GenericOp op,
                                              Value scalar) {
  // These keep a zero point that is in range, and round a scale as f32 does.
  peel<arith::SIToFPOp>(scalar);
  peel<arith::ExtSIOp>(scalar);
  if (scalar.getType().isF32())
    peel<arith::TruncFOp>(scalar);
  if (APInt whole; matchPattern(scalar, m_ConstantInt(&whole)))
    return Parameter{{}, {whole.signedRoundToDouble()}};
  if (APFloat real(0.0); matchPattern(scalar, m_ConstantFloat(&real)))
    return Parameter{{}, {real.convertToDouble()}};

  auto element = dyn_cast<BlockArgument>(scalar);
  if (!element || element.getOwner() != op.getBody())
    return std::nullopt;
  OpOperand *operand = op.getMatchingOpOperand(element);
  std::optional<std::vector<double>> values = readNumbers(operand->get());
  if (!values)
    return std::nullopt;
  if (values->size() == 1)
    return Parameter{{}, std::move(*values)};
  SmallVector<int64_t> shape(op.getNumLoops(), 1);
  unsigned next = 0;
  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(operand).getResults(),
                 op.getShape(operand))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (size == 1)
      continue;
    if (!loop || loop.getPosition() < next ||
        getShape(op->getOperand(0))[loop.getPosition()] != size)
      return std::nullopt;
    next = loop.getPosition() + 1;
    shape[loop.getPosition()] = size;
  }
  return Parameter{shape, std::move(*values)};
}

static std::optional<Roles> matchQuantize(Value value, Value element) {
  bool isSigned = value.getDefiningOp<arith::FPToSIOp>() != nullptr;
  if (!peel<arith::FPToSIOp, arith::FPToUIOp>(value))
    return std::nullopt;
  Value greatest = peel<arith::MinimumFOp, arith::MinNumFOp>(value);
  Value least = peel<arith::MaximumFOp, arith::MaxNumFOp>(value);
  Value zeroPoint = peel<arith::AddFOp>(value);
  if (!greatest || !least || !peel<math::RoundEvenOp>(value))
    return std::nullopt;
  Value scale = peel<arith::DivFOp>(value);
  std::optional<float> min = matchNumber(least), max = matchNumber(greatest);
  StorageKind kind = isSigned ? StorageKind::I8 : StorageKind::U8;
  auto [low, high] = StorageAttr::getFullRange(kind);
  if (!scale || value != element || !min || !max || *min != std::trunc(*min) ||
      *max != std::trunc(*max) || *min < low || *max > high || *max - *min < 2)
    return std::nullopt;
  return Roles{scale, zeroPoint,
               StorageAttr::get(value.getContext(), kind,
                                static_cast<int32_t>(*min),
                                static_cast<int32_t>(*max))};
}

static std::optional<Roles> matchDequantize(Value value, Value element,
                                            Value input) {
  Value scale = peel<arith::MulFOp>(value);
  bool isSigned = value.getDefiningOp<arith::SIToFPOp>() != nullptr;
  if (!scale || !peel<arith::SIToFPOp, arith::UIToFPOp>(value))
    return std::nullopt;
  // With a zero point of 0, the element is converted as it is.
  Value zeroPoint;
  if (value != element) {
    // In a narrow or unsigned type, the subtraction could wrap around.
    if (!isSigned || value.getType().getIntOrFloatBitWidth() < 16)
      return std::nullopt;
    zeroPoint = peel<arith::SubIOp>(value);
    isSigned = value.getDefiningOp<arith::ExtSIOp>() != nullptr;
    if (!peel<arith::ExtSIOp, arith::ExtUIOp>(value) || value != element)
      return std::nullopt;
  }
  // Only the op that rounded the input knows its range.
  auto quantize = input.getDefiningOp<QuantizeOp>();
  return Roles{
      scale, zeroPoint,
      quantize && quantize.getStorage().isSigned() == isSigned
          ? quantize.getStorage()
          : StorageAttr::get(value.getContext(),
                             isSigned ? StorageKind::I8 : StorageKind::U8)};
}

static std::optional<QDQ> readQDQ(linalg::GenericOp op, const Roles &roles) {
  std::optional<Parameter> scale = readParameter(op, roles.scale);
  std::optional<Parameter> zeroPoint =
      roles.zeroPoint ? readParameter(op, roles.zeroPoint) : Parameter{{}, {0}};
  if (!scale || !zeroPoint)
    return std::nullopt;
  for (auto [one, many] :
       {std::pair(&*scale, &*zeroPoint), std::pair(&*zeroPoint, &*scale)})
    if (one->shape.empty())
      *one = {many->shape, std::vector(many->values.size(), one->values[0])};
  if (scale->shape != zeroPoint->shape)
    return std::nullopt;

  QDQ qdq{{scale->shape, {}, {}}, roles.storage};
  for (auto [s, z] : llvm::zip(scale->values, zeroPoint->values)) {
    if (s < 0 || !std::isnormal(static_cast<float>(s)) || z != std::trunc(z) ||
        z < roles.storage.getMin() || z > roles.storage.getMax())
      return std::nullopt;
    qdq.params.scales.push_back(static_cast<float>(s));
    qdq.params.zeroPoints.push_back(static_cast<int32_t>(z));
  }
  return qdq;
}

std::optional<QDQ> qopt::matchLinalgQDQ(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || op->getNumResults() != 1 || generic.getNumDpsInputs() == 0 ||
      generic.getNumReductionLoops() != 0 || nn::getOrigin(op))
    return std::nullopt;
  Value input = op->getOperand(0);
  auto from = dyn_cast<RankedTensorType>(input.getType());
  auto to = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
  if (!from || from.getShape() != to.getShape() || from.getEncoding() ||
      to.getEncoding() || !maps.front().isIdentity() ||
      !maps.back().isIdentity() || !isMemoryEffectFree(op))
    return std::nullopt;

  Block &body = *generic.getBody();
  Value result = body.back().getOperand(0), element = body.getArgument(0);
  std::optional<Roles> roles;
  if (element.getType().isF32() && result.getType().isSignlessInteger(8))
    roles = matchQuantize(result, element);
  else if (element.getType().isSignlessInteger(8) && result.getType().isF32())
    roles = matchDequantize(result, element, input);
  return roles ? readQDQ(generic, *roles) : std::nullopt;
}
