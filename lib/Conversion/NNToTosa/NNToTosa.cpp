//===- NNToTosa.cpp - The --convert-nn-to-tosa pass -----------------------===//

#include "TosaBuilder.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/Remarks.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTNNTOTOSA
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;
using quant_pattern::DequantizeOp;
using quant_pattern::QuantizeOp;

//===----------------------------------------------------------------------===//
// Layers, in TOSA's layers and nn's arithmetic
//===----------------------------------------------------------------------===//

static Value times(NNBuilder &b, Value value, double factor) {
  return factor == 1
             ? value
             : b.binary<MulOp>(value, b.number(static_cast<float>(factor)));
}

static Value plus(NNBuilder &b, Value value, float offset) {
  return b.binary<AddOp>(value, b.number(offset));
}

static Value average(NNBuilder &b, Value value, ArrayRef<int64_t> axes) {
  Value sums = b.sum(value, axes);
  return times(b, sums,
               static_cast<double>(llvm::product_of(getShape(sums))) /
                   static_cast<double>(llvm::product_of(getShape(value))));
}

/// TOSA has no parameters for groups, and takes bytes to be signed.
template <typename QDQOp>
static Value expandQDQ(NNBuilder &b, QDQOp op) {
  quant_pattern::StorageAttr storage = op.getStorage();
  ArrayRef<int64_t> blocks = getShape(op.getScale());
  if (storage.getKind() != quant_pattern::StorageKind::I8 ||
      (!blocks.empty() && !llvm::all_of_zip(blocks, getShape(op),
                                            [](int64_t count, int64_t size) {
                                              return count == 1 ||
                                                     count == size;
                                            })) ||
      !matchConstant(op.getZeroPoint()))
    return nullptr;
  TosaBuilder tosa(b);
  Value zeroPoint = b.convert(op.getZeroPoint(), b.getF32Type());
  if (std::is_same_v<QDQOp, DequantizeOp>)
    return b.binary<MulOp>(
        b.binary<SubOp>(tosa.cast(op.getInput(), b.getF32Type()), zeroPoint),
        op.getScale());
  Value steps = b.binary<MulOp>(op.getInput(),
                                b.binary<DivOp>(b.number(1), op.getScale()));
  return tosa.cast(tosa.clamp(b.binary<AddOp>(steps, zeroPoint),
                              storage.getMin(), storage.getMax(),
                              /*ignoresNaN=*/true),
                   b.getI8Type());
}

static Value expandFullyConnected(NNBuilder &b, WeightedOpInterface op) {
  Sizes sizes = getSizes(op->getResult(0));
  Value rows =
      b.reshape(op.getInput(), {countElements(ArrayRef(sizes).drop_back()),
                                getSizes(op.getInput()).back()});
  Value weight =
      op.hasWeightByColumns() ? op.getWeight() : b.transpose(op.getWeight());
  auto [alpha, beta] = op.getFactors();
  Value result =
      times(b, b.reshape(TosaBuilder(b).matmul(rows, 0, weight), sizes), alpha);
  return op.getBias() && beta != 0
             ? b.binary<AddOp>(result, times(b, op.getBias(), beta))
             : result;
}

template <typename NormOp>
static Value expandNorm(NNBuilder &b, NormOp op) {
  int64_t axis = op.getType().getRank() - 1;
  Value x = op.getInput();
  if (std::is_same_v<NormOp, LayerNormOp>)
    x = b.binary<SubOp>(x, average(b, x, axis));
  Value spread = plus(b, average(b, b.binary<MulOp>(x, x), axis),
                      op.getEpsilon().convertToFloat());
  x = b.binary<MulOp>(x, b.unary<RsqrtOp>(spread));
  for (auto [index, parameter] : llvm::enumerate(op.getParameters()))
    x = index == 0 ? b.binary<MulOp>(x, parameter)
                   : b.binary<AddOp>(x, parameter);
  return x;
}

static Value expandLayer(NNBuilder &b, Operation *op) {
  Value x = op->getOperand(0);
  Sizes sizes = getSizes(op->getResult(0));
  TosaBuilder tosa(b);
  auto hardSigmoid = [&] {
    return times(b, b.clamp(plus(b, x, 3), 0, 6, std::nullopt), 1.0 / 6);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<DequantizeOp, QuantizeOp>(
          [&](auto own) { return expandQDQ(b, own); })
      .Case<AddmmOp, LinearOp, MmOp>(
          [&](auto own) { return expandFullyConnected(b, own); })
      .Case<LayerNormOp, RmsNormOp>(
          [&](auto own) { return expandNorm(b, own); })
      .Case([&](MatmulOp own) { return tosa.matmul(x, 0, own.getRhs()); })
      .Case([&](ConvOp own) {
        return own.getTransposed()
                   ? nullptr
                   : tosa.conv(x, 0, own.getWeight(), own.getBias(),
                               own.getWindows(),
                               static_cast<int64_t>(own.getGroups()));
      })
      .Case([&](MaxPoolOp own) {
        return getNaNAs(op)
                   ? nullptr
                   : tosa.pool(x, own.getWindows(), /*isMaximum=*/true);
      })
      .Case([&](AvgPoolOp own) {
        bool countsPadding =
            own.getCountIncludePad() && llvm::sum_of(own.getPadding()) != 0;
        return countsPadding || sizes.size() > 4
                   ? nullptr
                   : tosa.pool(x, own.getWindows(), /*isMaximum=*/false);
      })
      .Case([&](AdaptiveAvgPoolOp own) {
        auto axes =
            llvm::to_vector(llvm::seq<int64_t>(2, own.getType().getRank()));
        return own.isGlobal() ? average(b, x, axes) : nullptr;
      })
      .Case([&](MeanOp own) {
        return b.reshape(average(b, x, own.getAxes()), sizes);
      })
      .Case([&](SoftmaxOp own) {
        int64_t axis = own.getAxisAttr().getInt();
        Value powers =
            b.unary<ExpOp>(b.binary<SubOp>(x, b.reduce<AmaxOp>(x, axis)));
        return b.binary<DivOp>(powers, b.sum(powers, axis));
      })
      .Case([&](GeluOp own) {
        if (!own.getApproximate()) {
          Value gate =
              plus(b, b.unary<ErfOp>(times(b, x, llvm::numbers::inv_sqrt2)), 1);
          return times(b, b.binary<MulOp>(x, gate), 0.5);
        }
        Value slope = plus(b, times(b, b.binary<MulOp>(x, x), GeluOp::cubic),
                           GeluOp::linear);
        return b.binary<MulOp>(x,
                               b.unary<SigmoidOp>(b.binary<MulOp>(x, slope)));
      })
      .Case([&](SiluOp) { return b.binary<MulOp>(x, b.unary<SigmoidOp>(x)); })
      .Case([&](HardsigmoidOp) { return hardSigmoid(); })
      .Case([&](HardswishOp) { return b.binary<MulOp>(x, hardSigmoid()); })
      .Case([&](LeakyReluOp own) {
        Value below = times(b, b.clamp(x, -INFINITY, 0, std::nullopt),
                            own.getSlope().convertToFloat());
        return b.binary<AddOp>(b.clamp(x, 0, INFINITY, std::nullopt), below);
      })
      .Default(Value());
}

//===----------------------------------------------------------------------===//
// Ops that TOSA has
//===----------------------------------------------------------------------===//

static Value reshape(NNBuilder &b, Value value, ArrayRef<int64_t> shape) {
  if (matchConstant(value) || getShape(value) == shape)
    return b.reshape(value, getSizes(shape));
  return tosa::ReshapeOp::create(b, withSizes(value.getType(), getSizes(shape)),
                                 value, TosaBuilder(b).shape(shape));
}

/// TOSA broadcasts only between tensors of one rank.
static Value withRank(NNBuilder &b, Value value, int64_t rank) {
  SmallVector<int64_t> shape(getShape(value));
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(b, value, shape);
}

template <typename TosaOp>
static Value reduce(NNBuilder &b, Operation *op, ArrayRef<int64_t> axes) {
  Value value = op->getOperand(0);
  for (int64_t axis : axes)
    value = TosaOp::create(
        b,
        withSizes(value.getType(),
                  reduceSizes(getSizes(value), axis, /*keepDims=*/true)),
        value, axis);
  return reshape(b, value, getShape(op->getResult(0)));
}

static Value lowerMovement(NNBuilder &b, Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Value x = op->getOperand(0);
  TosaBuilder tosa(b);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](ReshapeOp) { return reshape(b, x, type.getShape()); })
      .Case([&](PermuteOp own) -> Value {
        if (keepsElementOrder(getShape(x), own.getPermutation()))
          return reshape(b, x, type.getShape());
        return tosa::TransposeOp::create(
            b, type, x, llvm::to_vector_of<int32_t>(own.getPermutation()));
      })
      .Case([&](SliceOp own) -> Value {
        if (llvm::product_of(own.getStrides()) != 1)
          return nullptr;
        Value start = tosa.shape(own.getOffsets());
        return tosa::SliceOp::create(b, type, x, start,
                                     tosa.shape(type.getShape()));
      })
      .Case([&](CatOp own) {
        return tosa::ConcatOp::create(b, type, own.getInputs(), own.getAxis());
      })
      .Case([&](PadOp own) {
        return tosa.pad(x, own.getPadBegin(), own.getPadEnd(),
                        own.getValue().convertToFloat());
      })
      .Case([&](ExpandOp) {
        x = withRank(b, x, type.getRank());
        SmallVector<int64_t> counts;
        for (auto [from, to] : llvm::zip(getShape(x), type.getShape()))
          counts.push_back(to / from);
        return tosa::TileOp::create(b, type, x, tosa.shape(counts));
      })
      .Default(Value());
}

static Value lowerOp(NNBuilder &b, Operation *op) {
  if (has<DataMovement>(op))
    return lowerMovement(b, op);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if ((!type.getElementType().isF32() &&
       !type.getElementType().isInteger(32)) ||
      getNaNAs(op) || !getOperandsThatSkipNaN(op).empty())
    return nullptr;
  TosaBuilder tosa(b);
  auto x = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return getShape(operand).size() < type.getShape().size()
               ? withRank(b, operand, type.getRank())
               : operand;
  });
  auto multiply = [&](Value lhs, Value rhs) -> Value {
    return tosa::MulOp::create(b, type, lhs, rhs,
                               tosa.number(0, b.getI8Type()));
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AbsOp) { return tosa::AbsOp::create(b, type, x[0]); })
      .Case([&](ErfOp) { return tosa::ErfOp::create(b, type, x[0]); })
      .Case([&](ExpOp) { return tosa::ExpOp::create(b, type, x[0]); })
      .Case([&](LogOp) { return tosa::LogOp::create(b, type, x[0]); })
      .Case([&](RsqrtOp) { return tosa::RsqrtOp::create(b, type, x[0]); })
      .Case([&](SigmoidOp) { return tosa::SigmoidOp::create(b, type, x[0]); })
      .Case([&](TanhOp) { return tosa::TanhOp::create(b, type, x[0]); })
      .Case([&](NegOp) {
        Value zero = tosa.number(0, type.getElementType());
        return tosa::NegateOp::create(b, type, x[0], zero, zero);
      })
      .Case([&](AddOp) { return tosa::AddOp::create(b, type, x[0], x[1]); })
      .Case([&](SubOp) { return tosa::SubOp::create(b, type, x[0], x[1]); })
      .Case([&](MaximumOp) {
        return tosa::MaximumOp::create(b, type, x[0], x[1]);
      })
      .Case([&](MinimumOp) {
        return tosa::MinimumOp::create(b, type, x[0], x[1]);
      })
      .Case([&](MulOp) { return multiply(x[0], x[1]); })
      .Case([&](DivOp) {
        return multiply(x[0],
                        tosa::ReciprocalOp::create(b, x[1].getType(), x[1]));
      })
      .Case([&](ClampOpInterface own) {
        return tosa.clamp(x[0], own.getBounds().first, own.getBounds().second);
      })
      .Case([&](SumOp own) {
        return reduce<tosa::ReduceSumOp>(b, op, own.getAxes());
      })
      .Case([&](AmaxOp own) {
        return reduce<tosa::ReduceMaxOp>(b, op, own.getAxes());
      })
      .Case([&](ConvertOp own) {
        return type.getElementType().isF32() && !own.getBoolean() &&
                       !own.getIsUnsigned() && getShape(x[0]) == type.getShape()
                   ? tosa.cast(x[0], type.getElementType())
                   : nullptr;
      })
      .Default(Value());
}

static bool isOurs(Operation *op) {
  return isa_and_present<NNDialect, quant_pattern::QuantPatternDialect>(
             op->getDialect()) &&
         op->getNumOperands() != 0 && op->getNumResults() == 1;
}

static void lowerAll(Operation *root,
                     Value (*lower)(NNBuilder &, Operation *)) {
  root->walk([&](Operation *op) {
    if (!isOurs(op) || !TosaBuilder::canHold(op))
      return;
    NNBuilder b(op->getLoc(), OpBuilder(op));
    Value result = lower(b, op);
    if (!result)
      return;
    if (Operation *heir = result.getDefiningOp())
      inheritAttributes(heir, op);
    op->getResult(0).replaceAllUsesWith(result);
  });
  eraseDeadOps(root);
}

namespace {
struct ConvertNNToTosaPass
    : qopt::impl::ConvertNNToTosaBase<ConvertNNToTosaPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    lowerAll(module, expandLayer);
    sinkPermutes(module);
    lowerAll(module, lowerOp);
    module.walk([](Operation *op) {
      if (isOurs(op))
        remark::missed(op->getLoc(), remark::RemarkOpts::name("NotLowered")
                                         .category("convert-nn-to-tosa"))
            << remark::metric("Op", op->getName().getStringRef());
      auto constant = dyn_cast<arith::ConstantOp>(op);
      if (!constant || !TosaBuilder::canHold(op) ||
          llvm::any_of(op->getUsers(), isOurs))
        return;
      IRRewriter rewriter(op);
      auto own =
          tosa::ConstOp::create(rewriter, op->getLoc(), constant.getType(),
                                cast<ElementsAttr>(constant.getValue()));
      inheritAttributes(own, op);
      rewriter.replaceOp(op, own);
    });
  }
};
} // namespace
