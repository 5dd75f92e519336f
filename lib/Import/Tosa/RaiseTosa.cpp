//===- RaiseTosa.cpp - TOSA's float ops -----------------------------------===//

#include "Import/Raising.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

template <typename OpT>
static bool ignoresNaN(OpT op) {
  return op.getNanMode() == tosa::NanPropagationMode::IGNORE;
}

namespace {
/// Each `raise` gives null where nn has no such form of the op.
class TosaRaiser {
public:
  TosaRaiser(NNBuilder &b, Operation *op, const Repeats &repeats)
      : b(b), op(op), repeats(repeats), shape(getShape(op->getResult(0))),
        x(op->getOperand(0)) {}

  Value raise(tosa::AddOp) {
    return b.binary<nn::AddOp>(getCompact(0), getCompact(1));
  }
  Value raise(tosa::SubOp) {
    return b.binary<nn::SubOp>(getCompact(0), getCompact(1));
  }
  Value raise(tosa::MulOp) {
    return b.binary<nn::MulOp>(getCompact(0), getCompact(1));
  }
  Value raise(tosa::MaximumOp maximum) {
    return b.extremum(getCompact(0), getCompact(1), true,
                      NNBuilder::SkipsNaN::both(ignoresNaN(maximum)));
  }
  Value raise(tosa::MinimumOp minimum) {
    return b.extremum(getCompact(0), getCompact(1), false,
                      NNBuilder::SkipsNaN::both(ignoresNaN(minimum)));
  }
  Value raise(tosa::ReciprocalOp) {
    return b.binary<nn::DivOp>(b.number(1), x);
  }
  Value raise(tosa::AbsOp) { return b.make<nn::AbsOp>(shape, x); }
  Value raise(tosa::NegateOp) { return b.make<nn::NegOp>(shape, x); }
  Value raise(tosa::SigmoidOp) { return b.make<nn::SigmoidOp>(shape, x); }
  Value raise(tosa::TanhOp) { return b.make<nn::TanhOp>(shape, x); }
  Value raise(tosa::RsqrtOp) {
    return b.mapConstant(x, [](float v) { return 1 / std::sqrt(v); });
  }
  Value raise(tosa::ReshapeOp) { return b.reshape(x, shape); }
  Value raise(tosa::IdentityOp) { return x; }
  Value raise(tosa::ReduceSumOp sum) { return b.sum(x, sum.getAxis()); }
  Value raise(tosa::ConcatOp cat) {
    return b.make<nn::CatOp>(shape, cat.getInput1(), cat.getAxis());
  }
  Value raise(tosa::TransposeOp transpose) {
    return b.permute(x, llvm::to_vector_of<int64_t>(transpose.getPerms()));
  }
  Value raise(tosa::ClampOp clamp);
  Value raise(tosa::MatMulOp);
  Value raise(tosa::PadOp pad);
  Value raise(tosa::SliceOp slice);
  Value raise(tosa::TileOp);
  Value raise(tosa::Conv2DOp conv) {
    return raiseConv(conv, toChannelsFirst(conv.getWeight()), 1);
  }
  Value raise(tosa::Conv3DOp conv) {
    return raiseConv(conv, toChannelsFirst(conv.getWeight()), 1);
  }
  Value raise(tosa::DepthwiseConv2DOp conv);
  Value raise(tosa::TransposeConv2DOp conv);
  Value raise(tosa::MaxPool2dOp pool) {
    // As MLIR lowers it, a window of nothing but NaN gives the least float.
    return raisePool(pool, NNBuilder::Pool::Max,
                     ignoresNaN(pool) ? std::optional(-FLT_MAX) : std::nullopt);
  }
  Value raise(tosa::AvgPool2dOp pool) {
    return raisePool(pool, NNBuilder::Pool::Average);
  }

private:
  Value getCompact(unsigned operand) const {
    return repeats.getCompact(op->getOperand(operand));
  }
  Value toChannelsFirst(Value value);
  Value toChannelsLast(Value value, Value bias = nullptr);

  template <typename ConvOp>
  Value raiseConv(ConvOp conv, Value weight, int64_t groups) {
    auto windows = getWindows(getShape(weight).drop_front(2), conv.getStride(),
                              conv.getDilation(), conv.getPad());
    return toChannelsLast(b.conv(toChannelsFirst(x), weight, windows, groups),
                          conv.getBias());
  }

  template <typename PoolOp>
  Value raisePool(PoolOp pool, NNBuilder::Pool kind,
                  std::optional<float> nanAs = std::nullopt) {
    Value pooled = b.pool(
        toChannelsFirst(x),
        getWindows(pool.getKernel(), pool.getStride(), {}, pool.getPad()), kind,
        nanAs);
    return pooled ? toChannelsLast(pooled) : nullptr;
  }

  /// TOSA lists the padding before and after each dimension in turn.
  static std::array<SmallVector<int64_t>, 2>
  splitPadding(ArrayRef<int64_t> padding) {
    std::array<SmallVector<int64_t>, 2> ends;
    for (auto [index, size] : llvm::enumerate(padding))
      ends[index % 2].push_back(size);
    return ends;
  }

  static SmallVector<Window> getWindows(ArrayRef<int64_t> kernel,
                                        ArrayRef<int64_t> strides,
                                        ArrayRef<int64_t> dilations,
                                        ArrayRef<int64_t> padding) {
    auto [before, after] = splitPadding(padding);
    return zipWindows(kernel, strides, dilations, before, after);
  }

  NNBuilder &b;
  Operation *op;
  const Repeats &repeats;
  ArrayRef<int64_t> shape;
  Value x;
};
} // namespace

Value TosaRaiser::toChannelsFirst(Value value) {
  SmallVector<int64_t> order =
      llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return b.permute(value, order);
}

Value TosaRaiser::toChannelsLast(Value value, Value bias) {
  SmallVector<int64_t> order =
      llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  value = b.permute(value, order);
  return bias && matchNumber(bias) != 0 ? b.binary<nn::AddOp>(value, bias)
                                        : value;
}

Value TosaRaiser::raise(tosa::ClampOp clamp) {
  auto getBound = [](Attribute bound) {
    return cast<FloatAttr>(bound).getValue().convertToFloat();
  };
  float min = getBound(clamp.getMinValAttr());
  return b.clamp(x, min, getBound(clamp.getMaxValAttr()),
                 ignoresNaN(clamp) ? std::optional(min) : std::nullopt);
}

Value TosaRaiser::raise(tosa::MatMulOp) {
  auto getMatrices = [&](unsigned operand) {
    Value whole = op->getOperand(operand), compact = getCompact(operand);
    return getShape(whole).take_back(2) == getShape(compact).take_back(2)
               ? compact
               : whole;
  };
  return b.matmul(getMatrices(0), getMatrices(1));
}

Value TosaRaiser::raise(tosa::PadOp pad) {
  SmallVector<int64_t> padding;
  std::optional<float> number = matchNumber(pad.getPadConst());
  if (!number ||
      !tosa::getConstShapeValues(pad.getPadding().getDefiningOp(), padding) ||
      llvm::any_of(padding, [](int64_t size) { return size < 0; }))
    return nullptr;
  auto [before, after] = splitPadding(padding);
  return b.pad(x, before, after, *number);
}

Value TosaRaiser::raise(tosa::SliceOp slice) {
  SmallVector<int64_t> offsets;
  if (!tosa::getConstShapeValues(slice.getStart().getDefiningOp(), offsets))
    return nullptr;
  for (auto [offset, size, whole] : llvm::zip(offsets, shape, getShape(x)))
    if (offset < 0 || offset + size > whole)
      return nullptr;
  return b.slice(x, offsets, shape);
}

Value TosaRaiser::raise(tosa::TileOp) {
  bool onlyRepeatsElements =
      llvm::all_of_zip(getShape(x), shape, [](int64_t from, int64_t to) {
        return from == 1 || from == to;
      });
  return onlyRepeatsElements ? getCompact(0) : nullptr;
}

Value TosaRaiser::raise(tosa::DepthwiseConv2DOp conv) {
  // The weight is H x W x C x multiplier.
  ArrayRef<int64_t> sizes = getShape(conv.getWeight());
  Value weight = b.reshape(b.permute(conv.getWeight(), {2, 3, 0, 1}),
                           {sizes[2] * sizes[3], 1, sizes[0], sizes[1]});
  return raiseConv(conv, weight, sizes[2]);
}

Value TosaRaiser::raise(tosa::TransposeConv2DOp conv) {
  // Its padding extends the result, where nn's is cut from it.
  Value weight = b.permute(conv.getWeight(), {3, 0, 1, 2});
  auto cut = llvm::map_to_vector(conv.getOutPad(), std::negate<>());
  if (cut[0] < 0 || cut[2] < 0)
    return nullptr;
  auto windows =
      getWindows(getShape(weight).drop_front(2), conv.getStride(), {}, cut);
  return toChannelsLast(
      b.conv(toChannelsFirst(x), weight, windows, 1, /*transposed=*/true),
      conv.getBias());
}

llvm::Expected<Value> qopt::raiseTosa(NNBuilder &b, Operation *op,
                                      const Repeats &repeats) {
  if (auto constant = dyn_cast<tosa::ConstOp>(op))
    return createConstant(b, b.getLoc(), constant.getValues());
  if (op->getNumOperands() == 0 ||
      !getElementTypeOrSelf(op->getOperand(0)).isF32())
    return makeError("its input is not in f32");
  using namespace tosa;
  Value result =
      TypeSwitch<Operation *, Value>(op)
          .Case<AbsOp, AddOp, AvgPool2dOp, ClampOp, ConcatOp, Conv2DOp,
                Conv3DOp, DepthwiseConv2DOp, IdentityOp, MatMulOp, MaximumOp,
                MaxPool2dOp, MinimumOp, MulOp, NegateOp, PadOp, ReciprocalOp,
                ReduceSumOp, ReshapeOp, RsqrtOp, SigmoidOp, SliceOp, SubOp,
                TanhOp, TileOp, TransposeConv2DOp, TransposeOp>(
              [&](auto typed) {
                return TosaRaiser(b, op, repeats).raise(typed);
              })
          .Default(Value());
  if (!result)
    return makeError("nn has nothing like it");
  return result;
}
