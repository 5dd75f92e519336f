//===- EmitOps.cpp - The xnn ops for each nn op ---------------------------===//

#include "NodeLowering.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;
using llvm::Expected;

/// A 1-D op has one row.
static WindowLists getPlaneWindows(SmallVector<Window> windows) {
  if (windows.size() == 1)
    windows.insert(windows.begin(), Window());
  return WindowLists(windows);
}

namespace {

class Emitter {
public:
  Emitter(OpBuilder &builder, Operation *root, const NodeOperands &operands)
      : b(root->getLoc(), builder), operands(operands),
        input(operands.inputs.front()),
        resultType(getTensorType(getSizes(root->getResult(0)),
                                 operands.resultElementType)) {}

  Expected<Value> emit(nn::ConvOp op);
  Expected<Value> emit(nn::BatchNormOp op);
  Expected<Value> emit(nn::MaxPoolOp op);
  Expected<Value> emit(nn::AvgPoolOp op);
  Expected<Value> emit(nn::AdaptiveAvgPoolOp op);
  Expected<Value> emit(nn::AdaptiveMaxPoolOp op);
  Expected<Value> emit(nn::ResizeBilinearOp op);
  Expected<Value> emit(nn::SliceOp op);
  Value emit(nn::CatOp op);
  Value emit(nn::MatmulOp op);
  Value emit(nn::SoftmaxOp op);
  Value emitFullyConnected() {
    return FullyConnectedOp::create(b, resultType, input, operands.filter,
                                    operands.bias, operands.isDynamic,
                                    operands.min, operands.max);
  }
  Value emit(nn::AddOp) { return emitBinary<AddOp>(); }
  Value emit(nn::SubOp) { return emitBinary<SubtractOp>(); }
  Value emit(nn::MulOp) { return emitBinary<MultiplyOp>(); }
  Value emit(nn::DivOp) { return emitBinary<DivideOp>(); }
  Value emit(nn::MaximumOp) { return emitBinary<MaximumOp>(); }
  Value emit(nn::MinimumOp) { return emitBinary<MinimumOp>(); }
  Value emit(nn::MeanOp op) { return emitReduction<MeanOp>(op.getAxes()); }
  Expected<Value> emit(nn::SumOp op) {
    if (isLongFloatSum(input, op.getAxes()))
      return makeError("XNNPACK may lose precision in a long float sum");
    return emitReduction<SumOp>(op.getAxes());
  }
  Value emit(nn::ReshapeOp) { return ReshapeOp::create(b, resultType, input); }
  Value emit(nn::PermuteOp op) {
    return TransposeOp::create(b, resultType, input, op.getPermutation());
  }
  Value emit(nn::PadOp op) {
    return PadOp::create(b, resultType, input, op.getPadBegin(), op.getPadEnd(),
                         op.getValue());
  }
  Expected<Value> emitOther(Operation *op) {
    // These keep their input's sizes, which the result may write differently.
    Expected<Value> result = emitActivation(b, op, operands);
    return result ? reshape(*result, getSizes(resultType)) : std::move(result);
  }
  Value emitConvert() { return ConvertOp::create(b, resultType, input); }

private:
  template <typename BinaryOp>
  Value emitBinary() {
    return BinaryOp::create(b, resultType, input, operands.inputs.back(),
                            operands.min, operands.max);
  }
  template <typename ReductionOp>
  Value emitReduction(ArrayRef<int64_t> axes) {
    Sizes sizes = getSizes(input);
    for (int64_t axis : axes)
      sizes[axis] = 1;
    return reshape(
        ReductionOp::create(b, withSizes(resultType, sizes), input, axes),
        getSizes(resultType));
  }
  Expected<Value> emitAveragePool(SmallVector<Window> spatial);
  Expected<Value> emitMaxPool(SmallVector<Window> spatial);
  Expected<SmallVector<Window>> getAdaptiveWindows() const;
  Expected<Value>
  emitChannelsLast(function_ref<Value(Value, RankedTensorType)> emitOp);

  Value reshape(Value value, ArrayRef<Size> sizes);
  bool hasDynamicPlanes() const {
    return ShapedType::isDynamicShape(getShape(input).drop_front(2)) ||
           ShapedType::isDynamicShape(resultType.getShape().drop_front(2));
  }
  llvm::Error checkCeilMode(ArrayRef<Window> windows) const;
  Value createFloats(ArrayRef<int64_t> shape, ArrayRef<double> values);

  ImplicitLocOpBuilder b;
  const NodeOperands &operands;
  Value input;
  RankedTensorType resultType;
};

} // namespace

Value Emitter::reshape(Value value, ArrayRef<Size> sizes) {
  if (llvm::equal(getSizes(value), sizes))
    return value;
  return ReshapeOp::create(b, value, sizes);
}

/// On a dynamic size, the last window must never start in the padding.
llvm::Error Emitter::checkCeilMode(ArrayRef<Window> windows) const {
  if (hasDynamicPlanes() && llvm::any_of(windows, [](const Window &window) {
        return window.padEnd >= window.getExtent();
      }))
    return makeError("XNNPACK cannot round up this pool on a dynamic size");
  return llvm::Error::success();
}

Value Emitter::createFloats(ArrayRef<int64_t> shape, ArrayRef<double> values) {
  auto type = RankedTensorType::get(shape, b.getF32Type());
  return ConstantOp::create(
      b, type,
      createElements(type, std::vector<float>(values.begin(), values.end())));
}

/// Calls `emitOp` with the input and the result type as N x H x W x C. The
/// transposes are outermost, so that those of neighbouring 1-D ops cancel too.
Expected<Value>
Emitter::emitChannelsLast(function_ref<Value(Value, RankedTensorType)> emitOp) {
  int64_t rank = resultType.getRank();
  if (rank > 4)
    return makeError("XNNPACK has no pools in {0} dimensions", rank - 2);
  SmallVector<int64_t> order = getChannelsLastOrder(rank);
  auto asPlane = [&](Sizes sizes) {
    sizes.insert(sizes.begin() + 1, 4 - rank, 1);
    return sizes;
  };

  Value moved = TransposeOp::create(b, input, order);
  Sizes sizes = getSizes(resultType);
  applyPermutationToVector(sizes, order);
  Value result = emitOp(reshape(moved, asPlane(getSizes(moved))),
                        withSizes(resultType, asPlane(sizes)));
  return TransposeOp::create(b, reshape(result, sizes),
                             invertPermutationVector(order));
}

Expected<Value> Emitter::emit(nn::ConvOp op) {
  SmallVector<Window> spatial = op.getWindows();
  WindowLists windows =
      getPlaneWindows(llvm::to_vector(ArrayRef(spatial).take_back(2)));
  auto emitPlanes = [&](Value planes, RankedTensorType type) -> Value {
    // The filter fixes the channels, even where their size is a dynamic one.
    Sizes sizes = getSizes(planes);
    sizes.back() =
        getShape(operands.filter).back() * op.getGroupsAttr().getInt();
    planes = reshape(planes, sizes);
    if (operands.isPerPixel)
      return FullyConnectedOp::create(
          b, type, planes, operands.filter, operands.bias,
          /*dynamic=*/true, operands.min, operands.max);
    auto create = [&](auto like) -> Value {
      return decltype(like)::create(
          b, type, planes, operands.filter, operands.bias, windows.strides,
          windows.dilations, windows.padBegin, windows.padEnd, op.getGroups(),
          operands.isDynamic, operands.min, operands.max);
    };
    return op.getTransposed() ? create(DeconvolutionOp())
                              : create(ConvolutionOp());
  };
  if (spatial.size() < 3)
    return emitChannelsLast(emitPlanes);

  if (resultType.isDynamicDim(2) || ShapedType::isDynamic(getShape(input)[2]) ||
      ShapedType::isDynamic(getShape(input)[1]))
    return makeError(
        "XNNPACK takes a conv in 3 dimensions only at a fixed depth");
  SmallVector<int64_t> order = getChannelsLastOrder(resultType.getRank());
  Sizes sizes = getSizes(resultType);
  applyPermutationToVector(sizes, order);
  Value result =
      emitPlanes(stackPlanes(b, TransposeOp::create(b, input, order), op),
                 withSizes(resultType, {sizes[0] * sizes[1], sizes[2], sizes[3],
                                        sizes[4]}));
  return TransposeOp::create(b, reshape(result, sizes),
                             invertPermutationVector(order));
}

Expected<Value> Emitter::emit(nn::BatchNormOp op) {
  if (!resultType.getElementType().isF32())
    return makeError("XNNPACK has no batch norm in int8");
  Expected<nn::ChannelAffine> affine = op.getAffineForm();
  if (!affine)
    return affine.takeError();
  SmallVector<int64_t> shape(resultType.getRank(), 1);
  shape[1] = static_cast<int64_t>(affine->factors.size());
  Value scaled = MultiplyOp::create(b, resultType, input,
                                    createFloats(shape, affine->factors),
                                    nullptr, nullptr);
  return AddOp::create(b, resultType, scaled,
                       createFloats(shape, affine->offsets), operands.min,
                       operands.max);
}

Expected<Value> Emitter::emitMaxPool(SmallVector<Window> spatial) {
  WindowLists windows = getPlaneWindows(std::move(spatial));
  return emitChannelsLast([&](Value planes, RankedTensorType type) -> Value {
    return MaxPoolingOp::create(
        b, type, planes, windows.kernel, windows.strides, windows.dilations,
        windows.padBegin, windows.padEnd, nullptr, nullptr);
  });
}

Expected<Value> Emitter::emit(nn::MaxPoolOp op) {
  if (llvm::Error error = checkCeilMode(op.getWindows()))
    return error;
  return emitMaxPool(op.getWindows());
}

Expected<Value> Emitter::emitAveragePool(SmallVector<Window> spatial) {
  WindowLists windows = getPlaneWindows(std::move(spatial));
  return emitChannelsLast([&](Value planes, RankedTensorType type) -> Value {
    return AveragePoolingOp::create(b, type, planes, windows.kernel,
                                    windows.strides, windows.padBegin,
                                    windows.padEnd, nullptr, nullptr);
  });
}

Expected<Value> Emitter::emit(nn::AvgPoolOp op) {
  if (llvm::Error error = checkCeilMode(op.getWindows()))
    return error;
  Expected<Value> pooled = emitAveragePool(op.getWindows());
  if (!pooled || !op.getCountIncludePad() ||
      llvm::all_of(op.getPadding(), [](int64_t pad) { return pad == 0; }))
    return pooled;

  if (hasDynamicPlanes())
    return makeError("XNNPACK cannot count the padding on a dynamic size");

  // XNNPACK leaves the padding out of the count, so scale the edges down.
  SmallVector<double> factors{1};
  for (unsigned dim : llvm::seq(op.getKernel().size())) {
    SmallVector<nn::Span> spans = op.getSpans(dim);
    SmallVector<double> outer = std::exchange(factors, {});
    for (double factor : outer)
      for (auto [begin, end, divisor] : spans)
        factors.push_back(factor * static_cast<double>(end - begin) /
                          static_cast<double>(divisor));
  }
  return MultiplyOp::create(
      b, resultType, *pooled,
      createFloats(resultType.getShape().drop_front(2), factors), nullptr,
      nullptr);
}

Expected<SmallVector<Window>> Emitter::getAdaptiveWindows() const {
  if (hasDynamicPlanes())
    return makeError("XNNPACK has no adaptive pool on a dynamic size");
  SmallVector<Window> windows;
  for (auto [from, to] : llvm::zip(getShape(input).drop_front(2),
                                   resultType.getShape().drop_front(2))) {
    if (from % to != 0)
      return makeError("XNNPACK cannot pool {0} positions into {1}, which does "
                       "not divide it",
                       from, to);
    windows.push_back({from / to, from / to});
  }
  return windows;
}

Expected<Value> Emitter::emit(nn::AdaptiveAvgPoolOp op) {
  if (op.isGlobal())
    return emitReduction<MeanOp>(
        llvm::to_vector(llvm::seq<int64_t>(2, resultType.getRank())));
  Expected<SmallVector<Window>> windows = getAdaptiveWindows();
  return windows ? emitAveragePool(*windows) : windows.takeError();
}

Expected<Value> Emitter::emit(nn::AdaptiveMaxPoolOp) {
  Expected<SmallVector<Window>> windows = getAdaptiveWindows();
  return windows ? emitMaxPool(*windows) : windows.takeError();
}

Expected<Value> Emitter::emit(nn::ResizeBilinearOp op) {
  if (op.getSteps() && !op.getAlignCorners())
    return makeError("XNNPACK cannot resize by a factor that is not the ratio "
                     "of the sizes; give the size instead");
  return emitChannelsLast([&](Value planes, RankedTensorType type) -> Value {
    return ResizeBilinearOp::create(b, type, planes, op.getAlignCorners());
  });
}

Value Emitter::emit(nn::MatmulOp) {
  auto raise = [&](Value operand) {
    Sizes sizes = getSizes(operand);
    sizes.insert(sizes.begin(), resultType.getRank() - sizes.size(), 1);
    return reshape(operand, sizes);
  };
  Value lhs = raise(input), rhs = raise(operands.inputs.back());
  return BatchMatrixMultiplyOp::create(b, resultType, lhs, rhs);
}

Value Emitter::emit(nn::SoftmaxOp op) {
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(resultType.getRank()));
  std::rotate(order.begin() + op.getAxis(), order.begin() + op.getAxis() + 1,
              order.end());
  if (isIdentityPermutation(order))
    return SoftmaxOp::create(b, resultType, input);
  Value rows = TransposeOp::create(b, input, order);
  return TransposeOp::create(
      b, SoftmaxOp::create(b, withSizes(resultType, getSizes(rows)), rows),
      invertPermutationVector(order));
}

Expected<Value> Emitter::emit(nn::SliceOp op) {
  for (auto [stride, size] : llvm::zip(op.getStrides(), resultType.getShape()))
    if (stride != 1 && size != 1)
      return makeError("XNNPACK cannot slice with a step");
  return SliceOp::create(b, resultType, input, op.getOffsets());
}

Value Emitter::emit(nn::CatOp op) {
  if (operands.inputs.size() == 1)
    return ReshapeOp::create(b, resultType, input);
  return concatenate(b, operands.inputs, resultType, op.getAxisAttr().getInt());
}

SmallVector<int64_t> xnn::getChannelsLastOrder(int64_t rank) {
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Expected<Value> xnn::emitOps(OpBuilder &builder, Operation *root,
                             const NodeOperands &operands) {
  Emitter emitter(builder, root, operands);
  if (isa<quant_pattern::QuantizeOp, quant_pattern::DequantizeOp>(root))
    return emitter.emitConvert();
  return TypeSwitch<Operation *, Expected<Value>>(root)
      .Case<nn::AddmmOp, nn::LinearOp, nn::MmOp>(
          [&](auto) { return emitter.emitFullyConnected(); })
      .Case<nn::AdaptiveAvgPoolOp, nn::AdaptiveMaxPoolOp, nn::AddOp,
            nn::AvgPoolOp, nn::BatchNormOp, nn::CatOp, nn::ConvOp, nn::DivOp,
            nn::MatmulOp, nn::MaximumOp, nn::MaxPoolOp, nn::MeanOp,
            nn::MinimumOp, nn::MulOp, nn::PadOp, nn::PermuteOp, nn::ReshapeOp,
            nn::ResizeBilinearOp, nn::SliceOp, nn::SoftmaxOp, nn::SubOp,
            nn::SumOp>([&](auto op) { return emitter.emit(op); })
      .Default([&](Operation *op) { return emitter.emitOther(op); });
}
