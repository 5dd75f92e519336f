//===- SplitPhases.cpp - The --xnn-split-phases pass ----------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNSPLITPHASES
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

template <typename T>
static SmallVector<T> repeat(ArrayRef<T> values, int64_t times) {
  SmallVector<T> all;
  for ([[maybe_unused]] int64_t time : llvm::seq(times))
    llvm::append_range(all, values);
  return all;
}

/// A constant of `shape`, whose output channels are those of `old`, repeated.
/// Its equal parts are the parts `sources` of `old`. Null if that cannot be.
static Value rearrange(ImplicitLocOpBuilder &b, Value old,
                       ArrayRef<int64_t> shape, ArrayRef<int64_t> sources) {
  auto constant = old.getDefiningOp<ConstantOp>();
  auto data = llvm::expectedToOptional(ConstantData::read(constant.getValue()));
  Type element = constant.getType().getElementType();
  if (!data || isa<quant::UniformQuantizedSubChannelType>(element))
    return nullptr;
  if (auto each = dyn_cast<quant::UniformQuantizedPerAxisType>(element)) {
    int64_t times = shape[0] / getShape(old)[0];
    element = quant::UniformQuantizedPerAxisType::get(
        each.getFlags(), each.getStorageType(), each.getExpressedType(),
        repeat(each.getScales(), times), repeat(each.getZeroPoints(), times),
        each.getQuantizedDimension(), each.getStorageTypeMin(),
        each.getStorageTypeMax());
  }
  auto stored =
      RankedTensorType::get(shape, constant.getValue().getElementType());
  size_t size = stored.getNumElements() *
                getElementSize(stored.getElementType()) / sources.size();
  return ConstantOp::create(
      b, stored.clone(element), generateBytes(stored, [&](char *to) {
        for (int64_t source : sources)
          to = llvm::copy(data->getBytes().slice(source * size, size), to);
      }));
}

/// For each tap of the new filter, that of the old one.
static SmallVector<int64_t> listTaps(int64_t channels, Window y, Window x) {
  SmallVector<int64_t> taps;
  for (int64_t phase : llvm::seq(y.stride * x.stride))
    for (int64_t channel : llvm::seq(channels))
      for (int64_t i = y.size - y.stride; i >= 0; i -= y.stride)
        for (int64_t j = x.size - x.stride; j >= 0; j -= x.stride)
          taps.push_back((channel * y.size + i + phase / x.stride) * x.size +
                         j + phase % x.stride);
  return taps;
}

/// From a channel for each phase to a pixel for each.
static Value interleave(ImplicitLocOpBuilder &b, Value phases, int64_t down,
                        int64_t across) {
  Sizes sizes = getSizes(phases);
  int64_t channels = sizes[3].getDim() / down / across;
  if (down != 1)
    phases = TransposeOp::create(
        b,
        ReshapeOp::create(
            b, phases,
            Sizes{sizes[0], sizes[1], sizes[2], down, across * channels}),
        ArrayRef<int64_t>{0, 1, 3, 2, 4});
  return ReshapeOp::create(
      b, phases, Sizes{sizes[0], sizes[1] * down, sizes[2] * across, channels});
}

static void split(DeconvolutionOp op) {
  if (op.getGroups() != 1)
    return;
  const SmallVector<Window> old = op.getWindows();
  SmallVector<Window> windows(old.size());
  Sizes sizes = getSizes(op.getInput());
  SmallVector<int64_t> offsets(sizes.size());
  for (auto [axis, from, to] : llvm::enumerate(old, windows)) {
    to.size = from.size / from.stride;
    to.padBegin = to.size - 1 - from.padBegin / from.stride;
    to.padEnd = to.size - 1 - llvm::divideFloorSigned(from.padEnd, from.stride);
    if (from.dilation != 1 || from.size % from.stride != 0 || to.padBegin < 0 ||
        to.padEnd < 0)
      return;
    sizes[axis + 1] = sizes[axis + 1] + (to.padBegin + to.padEnd + 1 - to.size);
    offsets[axis + 1] = from.padBegin % from.stride;
  }

  ImplicitLocOpBuilder b(op.getLoc(), op);
  int64_t channels = op.getType().getDimSize(3),
          phases = old[0].stride * old[1].stride, width = channels * phases;
  Value filter =
      rearrange(b, op.getFilter(),
                {width, windows[0].size, windows[1].size, sizes[3].getDim()},
                listTaps(channels, old[0], old[1]));
  Value bias = op.getBias() ? rearrange(b, op.getBias(), width,
                                        SmallVector<int64_t>(phases))
                            : nullptr;
  if (!filter || (op.getBias() && !bias))
    return;
  sizes[3] = width;
  WindowLists lists(windows);
  auto conv = ConvolutionOp::create(
      b, withSizes(op.getType(), sizes), op.getInput(), filter, bias,
      lists.strides, lists.dilations, lists.padBegin, lists.padEnd,
      /*groups=*/1, op.getDynamic(), op.getMinAttr(), op.getMaxAttr());
  if (llvm::errorToBool(cast<NodeOpInterface>(*conv).checkLimits()))
    return;
  Value image = interleave(b, conv, old[0].stride, old[1].stride);
  if (image.getType() != op.getType())
    image = SliceOp::create(b, op.getType(), image, offsets);
  IRRewriter(b).replaceOp(op, image);
}

namespace {
struct XNNSplitPhasesPass : xnn::impl::XNNSplitPhasesBase<XNNSplitPhasesPass> {
  void runOnOperation() override {
    getOperation().walk(split);
    nn::eraseDeadOps(getOperation());
  }
};
} // namespace
