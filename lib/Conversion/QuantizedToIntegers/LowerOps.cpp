//===- LowerOps.cpp - Ops without weights, in integers --------------------===//

#include "Lowering.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Rewriting.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTENCODINGSTOTYPES
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// The operands of a sum are scaled up by this at most, which leaves their own
/// rounding far below a step, and their sum within 31 bits.
static constexpr double sumHeadroom = 1 << 20;
/// So many bytes cannot overflow their sum.
static constexpr int64_t maxTerms = 1 << 22;

std::optional<FixedPoint> FixedPoint::approximate(double factor) {
  constexpr int minShift = 2, maxShift = 62;
  int exponent = 0;
  std::frexp(factor, &exponent);
  int shift = std::min(31 - exponent, maxShift);
  if (!(factor >= 0) || !std::isfinite(factor) || shift < minShift)
    return std::nullopt;
  double multiplier =
      std::min<double>(std::rint(std::ldexp(factor, shift)), INT32_MAX);
  return FixedPoint{static_cast<int32_t>(multiplier),
                    static_cast<int8_t>(shift)};
}

template <typename QDQOp>
static std::optional<QParams> readPerTensor(QDQOp op) {
  if (!op || op.getStorage().getKind() != StorageKind::I8)
    return std::nullopt;
  auto params = llvm::expectedToOptional(
      BlockQParams::read(op.getScale(), op.getZeroPoint(), op.getStorage()));
  if (!params || params->scales.size() != 1)
    return std::nullopt;
  return QParams{params->scales[0], params->zeroPoints[0]};
}

std::optional<Bytes> Bytes::match(Value floats) {
  auto op = floats.getDefiningOp<DequantizeOp>();
  std::optional<QParams> params = readPerTensor(op);
  if (!params)
    return std::nullopt;
  return Bytes{op.getInput(), params->scale, params->zeroPoint};
}

std::optional<Destination> Destination::match(Value floats) {
  auto clamp = nn::getOnlyUser<nn::ClampOpInterface>(floats);
  auto op = nn::getOnlyUser<QuantizeOp>(clamp ? clamp->getResult(0) : floats);
  std::optional<QParams> params = readPerTensor(op);
  if (!params)
    return std::nullopt;
  Destination to{op, params->scale, params->zeroPoint, op.getStorage().getMin(),
                 op.getStorage().getMax()};
  if (clamp)
    std::tie(to.min, to.max) = std::pair(to.quantize(clamp.getBounds().first),
                                         to.quantize(clamp.getBounds().second));
  return to;
}

int32_t Destination::quantize(float value) const {
  double steps = std::rint(value / static_cast<float>(scale)) +
                 static_cast<double>(zeroPoint);
  return std::isnan(steps)
             ? min
             : static_cast<int32_t>(std::clamp<double>(steps, min, max));
}

std::optional<Rescaling>
Destination::getRescaling(ArrayRef<double> units,
                          int32_t inputZeroPoint) const {
  Rescaling how{inputZeroPoint, {}, 0, /*toBytes=*/true, zeroPoint, min, max};
  for (double unit : units) {
    std::optional<FixedPoint> factor = FixedPoint::approximate(unit / scale);
    if (!factor)
      return std::nullopt;
    how.factors.push_back(*factor);
  }
  return how;
}

Sizes qopt::slideWindows(Value input, Size channels, ArrayRef<Window> windows) {
  Sizes sizes = getSizes(input);
  sizes[1] = channels;
  for (auto [size, window] : llvm::zip(llvm::drop_begin(sizes, 2), windows))
    size = (size + (window.padBegin + window.padEnd - window.getExtent()))
               .apply(AffineExprKind::FloorDiv, window.stride) +
           1;
  return sizes;
}

namespace {
/// Each `lower` gives the bytes for the destination, or null.
class OpLowering {
public:
  OpLowering(NNBuilder &b, const IntegerBuilder &target, ArrayRef<Bytes> x,
             const Destination &to)
      : b(b), target(target), x(x), to(to) {}

  Value lower(Operation *op);
  Value requantize(const Bytes &bytes);

private:
  /// `bytes` less their zero point, times `factor`, in `i32`.
  Value widen(const Bytes &bytes, double factor = 1) {
    return target.rescale(
        b, bytes.value, {bytes.zeroPoint, {*FixedPoint::approximate(factor)}});
  }
  Value finish(Value integers, double unit, int32_t zeroPoint = 0) {
    std::optional<Rescaling> how = to.getRescaling(unit, zeroPoint);
    return how ? target.rescale(b, integers, *how) : nullptr;
  }
  Value lowerSum(Operation *op, ArrayRef<int64_t> axes);
  Value lowerAveragePool(nn::AvgPoolOp op);
  Value lowerMovement(Operation *op);
  Value lowerToTable(Operation *op);

  NNBuilder &b;
  const IntegerBuilder &target;
  ArrayRef<Bytes> x;
  const Destination &to;
};
} // namespace

Value OpLowering::requantize(const Bytes &bytes) {
  bool changesNothing = bytes.scale == to.scale &&
                        bytes.zeroPoint == to.zeroPoint && to.min == INT8_MIN &&
                        to.max == INT8_MAX;
  return changesNothing ? bytes.value
                        : finish(bytes.value, bytes.scale, bytes.zeroPoint);
}

Value OpLowering::lowerSum(Operation *op, ArrayRef<int64_t> axes) {
  Size count = 1;
  for (int64_t axis : axes)
    count = count * getSizes(x[0].value)[axis];
  if (count.getDim() < 1 || count.getDim() > maxTerms)
    return nullptr;
  Value sums = b.reshape(b.sum(widen(x[0]), axes), getSizes(op->getResult(0)));
  return finish(sums, x[0].scale / static_cast<double>(isa<nn::SumOp>(op)
                                                           ? 1
                                                           : count.getDim()));
}

/// It is a depthwise convolution with ones, if all windows count alike.
Value OpLowering::lowerAveragePool(nn::AvgPoolOp op) {
  int64_t channels = getShape(op)[1], count = llvm::product_of(op.getKernel());
  if (op.getCeilMode() || channels < 1 || count > maxTerms ||
      (!op.getCountIncludePad() && llvm::sum_of(op.getPadding()) != 0))
    return nullptr;
  Sizes sizes{channels, 1};
  llvm::append_range(sizes, op.getKernel());
  Value sums = target.convolve(b, x[0].value, x[0].zeroPoint,
                               {b.expand(b.integer(1, b.getI8Type()), sizes)},
                               nullptr, op.getWindows(), channels);
  return finish(sums, x[0].scale / static_cast<double>(count));
}

Value OpLowering::lowerMovement(Operation *op) {
  auto inputs =
      llvm::map_to_vector(x, [&](const Bytes &own) { return requantize(own); });
  if (llvm::is_contained(inputs, Value()))
    return nullptr;
  if (auto pad = dyn_cast<nn::PadOp>(op))
    return target.pad(b, inputs[0], pad.getPadBegin(), pad.getPadEnd(),
                      to.quantize(pad.getValue().convertToFloat()));
  if (auto pool = dyn_cast<nn::MaxPoolOp>(op))
    return target.maxPool(b, inputs[0], pool.getWindows());
  Operation *moved = b.clone(*op);
  moved->setOperands(inputs);
  moved->getResult(0).setType(QuantizeOp(to.op).getType());
  return moved->getResult(0);
}

Value OpLowering::lowerToTable(Operation *op) {
  constexpr int64_t count = 256;
  std::vector<float> floats;
  for (int32_t byte : llvm::seq_inclusive(INT8_MIN, INT8_MAX))
    floats.push_back(static_cast<float>(byte - x[0].zeroPoint) *
                     static_cast<float>(x[0].scale));
  auto type = RankedTensorType::get(count, b.getF32Type());
  Value all = createConstant(b, b.getLoc(), createElements(type, floats));
  Operation *copy = b.clone(*op);
  copy->setOperand(0, all);
  copy->getResult(0).setType(type);
  ElementsAttr results = nn::evaluate(copy);
  if (!results)
    return nullptr;
  ConstantData data = llvm::cantFail(ConstantData::read(results));
  std::vector<int8_t> table;
  for (float result : data.getValues<float>())
    table.push_back(static_cast<int8_t>(to.quantize(result)));
  return target.lookUp(
      b, x[0].value,
      createConstant(b, b.getLoc(),
                     createElements(type.clone(b.getI8Type()), table)));
}

Value OpLowering::lower(Operation *op) {
  using namespace nn;
  return TypeSwitch<Operation *, Value>(op)
      .Case<AddOp, SubOp>([&](auto own) {
        double unit = std::max(x[0].scale, x[1].scale) / sumHeadroom;
        Value lhs = widen(x[0], x[0].scale / unit);
        return finish(
            b.binary<decltype(own)>(lhs, widen(x[1], x[1].scale / unit)), unit);
      })
      .Case([&](MulOp) {
        Value lhs = widen(x[0]);
        return finish(b.binary<MulOp>(lhs, widen(x[1])),
                      x[0].scale * x[1].scale);
      })
      .Case<MeanOp, SumOp>(
          [&](auto own) { return lowerSum(op, own.getAxes()); })
      .Case([&](AdaptiveAvgPoolOp pool) {
        auto axes =
            llvm::to_vector(llvm::seq<int64_t>(2, pool.getType().getRank()));
        return pool.isGlobal() ? lowerSum(op, axes) : nullptr;
      })
      .Case([&](AvgPoolOp pool) { return lowerAveragePool(pool); })
      .Case<CatOp, ExpandOp, MaxPoolOp, PadOp, PermuteOp, ReshapeOp, SliceOp>(
          [&](auto) { return lowerMovement(op); })
      .Default([&](Operation *) {
        return has<Activation>(op) || isa<AbsOp, NegOp>(op) ? lowerToTable(op)
                                                            : nullptr;
      });
}

static void markEncoding(Value bytes, QuantizeOp op) {
  std::optional<QParams> params = readPerTensor(op);
  if (Operation *source = bytes.getDefiningOp(); source && params)
    source->setDiscardableAttr(
        encodingName,
        TypeAttr::get(quant::UniformQuantizedType::get(
            quant::QuantizationFlags::Signed, getElementTypeOrSelf(bytes),
            Float32Type::get(op.getContext()), params->scale, params->zeroPoint,
            op.getStorage().getMin(), op.getStorage().getMax())));
}

Value IntegerWeight::mark(Value moved, int32_t axis) const {
  Builder b(moved.getContext());
  if (getShape(moved)[axis] == static_cast<int64_t>(scales.size()))
    moved.getDefiningOp()->setDiscardableAttr(
        encodingName,
        TypeAttr::get(quant::UniformQuantizedPerAxisType::get(
            quant::QuantizationFlags::Signed, b.getI8Type(), b.getF32Type(),
            scales, SmallVector<int64_t>(scales.size()), axis, INT8_MIN,
            INT8_MAX)));
  return moved;
}

void qopt::lowerToIntegers(ModuleOp module, const IntegerBuilder &builder,
                           bool keepsEncodings) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (auto quantize = dyn_cast<QuantizeOp>(op); quantize && keepsEncodings)
      markEncoding(quantize, quantize);
    if (isa<nn::LayerOpInterface, DequantizeOp>(op) && !isKeptInFloat(op) &&
        isa<nn::NNDialect, QuantPatternDialect>(op->getDialect()) &&
        builder.canLower(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    Value replaced = op->getResult(0), result;
    std::optional<Destination> to = Destination::match(replaced);
    NNBuilder b(op->getLoc(), OpBuilder(op));
    Operation *before = op->getPrevNode();
    SmallVector<Bytes> inputs;
    for (Value floats : isa<DequantizeOp>(op) ? ValueRange(op->getResults())
                                              : ValueRange(op->getOperands()))
      if (std::optional<Bytes> bytes = Bytes::match(floats))
        inputs.push_back(*bytes);
    if (auto layer = dyn_cast<nn::WeightedOpInterface>(op)) {
      result = lowerLayer(b, builder, layer, to, keepsEncodings);
    } else if (to && isa<DequantizeOp>(op) && !inputs.empty()) {
      result = OpLowering(b, builder, inputs, *to).requantize(inputs[0]);
    } else if (to && inputs.size() == op->getNumOperands()) {
      result = OpLowering(b, builder, inputs, *to).lower(op);
    }
    if (!result)
      continue;
    for (Operation *made = op->getPrevNode(); made != before;
         made = made->getPrevNode())
      if (!made->hasTrait<OpTrait::ConstantLike>() &&
          !nn::has<nn::DataMovement>(made))
        inheritAttributes(made, op);
    if (to)
      replaced = to->op;
    if (result.getType() != replaced.getType())
      result = nn::ReshapeOp::create(b, replaced.getType(), result,
                                     nn::OriginAttr());
    if (Value source = result; to && keepsEncodings) {
      // A change of layout may cancel with the next.
      for (; nn::has<nn::Relayout>(source.getDefiningOp());
           source = source.getDefiningOp()->getOperand(0))
        markEncoding(source, to->op);
      markEncoding(source, to->op);
    }
    replaced.replaceAllUsesWith(result);
  }
  nn::eraseDeadOps(module);
}

namespace {
struct ConvertEncodingsToTypesPass
    : qopt::impl::ConvertEncodingsToTypesBase<ConvertEncodingsToTypesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      auto encoding = dyn_cast_if_present<TypeAttr>(
          op->removeDiscardableAttr(encodingName));
      if (!encoding)
        return;
      Value bytes = op->getResult(0);
      ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
      b.setInsertionPointAfter(op);
      auto typed = quant::StorageCastOp::create(
          b, cast<RankedTensorType>(bytes.getType()).clone(encoding.getValue()),
          bytes);
      bytes.replaceAllUsesExcept(
          quant::StorageCastOp::create(b, bytes.getType(), typed), typed);
    });
  }
};
} // namespace
