//===- WidenChannels.cpp - The --xnn-widen-channels pass ------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Chains.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt::xnn {
#define GEN_PASS_DEF_XNNWIDENCHANNELS
#include "qopt/Dialect/XNN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::xnn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

static constexpr int64_t channelsAtATime = 8;

/// Puts `before` zeros before each row of the filter, and more after it.
static Value widenFilter(OpBuilder &builder, ConstantOp filter,
                         ArrayRef<int64_t> shape, int64_t before) {
  auto data = llvm::expectedToOptional(ConstantData::read(filter.getValue()));
  if (!data)
    return nullptr;
  int64_t rows = shape[0] * shape[1], length = shape[2] * shape[3];
  int64_t oldLength = filter.getType().getNumElements() / rows;
  std::vector<char> bytes(rows * length);
  for (int64_t row : llvm::seq(rows))
    llvm::copy(data->getBytes().slice(row * oldLength, oldLength),
               &bytes[row * length + before]);
  return ConstantOp::create(
      builder, filter.getLoc(), filter.getType().clone(shape),
      createElements(RankedTensorType::get(shape, builder.getI8Type()), bytes));
}

/// Zeros would move the weights out of the chains that they were rounded for.
static bool hasChains(ConstantOp filter) {
  auto data = llvm::expectedToOptional(ConstantData::read(filter.getValue()));
  int64_t rows = filter.getType().getDimSize(0),
          size = filter.getType().getNumElements() / rows;
  // Any safe chain is made of safe pairs.
  return data && llvm::all_of(llvm::seq(rows), [&](int64_t row) {
           return hasSafeChains(&data->getValues<int8_t>()[row * size], size,
                                2);
         });
}

static void widen(ConvolutionOp op) {
  Sizes input = getSizes(op.getInput());
  SmallVector<Window> windows = op.getWindows();
  Window old = windows.back();
  bool isInteger =
      op.getDynamic() || !getElementTypeOrSelf(op.getInput()).isF32();
  if (!isInteger || op.getGroups() != 1 || old.dilation != 1 ||
      !input[2].isStatic() || input[2].getDim() % old.stride != 0)
    return;

  int64_t channels = input[3].getDim(), width = input[2].getDim() / old.stride;
  Window &window = windows.back() = {};
  window.padBegin = llvm::divideCeilSigned(old.padBegin, old.stride);
  int64_t shift = window.padBegin * old.stride - old.padBegin;
  window.size = llvm::divideCeilSigned(shift + old.size, old.stride);
  window.padEnd =
      op.getType().getDimSize(2) + window.size - 1 - width - window.padBegin;
  auto getWork = [](int64_t taps, int64_t depth) {
    return taps * llvm::divideCeilSigned(depth, channelsAtATime);
  };
  if (window.padEnd < 0 ||
      getWork(window.size, channels * old.stride) >=
          getWork(old.size, channels) ||
      hasChains(op.getFilter().getDefiningOp<ConstantOp>()))
    return;

  IRRewriter rewriter(op);
  ArrayRef<int64_t> shape = getShape(op.getFilter());
  Value filter =
      widenFilter(rewriter, op.getFilter().getDefiningOp<ConstantOp>(),
                  {shape[0], shape[1], window.size, channels * old.stride},
                  shift * channels);
  if (!filter)
    return;
  Value pixels = ReshapeOp::create(
      rewriter, op.getLoc(), op.getInput(),
      Sizes{input[0], input[1], width, channels * old.stride});
  WindowLists lists(windows);
  auto wide = ConvolutionOp::create(
      rewriter, op.getLoc(), op.getType(), pixels, filter, op.getBias(),
      lists.strides, lists.dilations, lists.padBegin, lists.padEnd,
      /*groups=*/1, op.getDynamic(), op.getMinAttr(), op.getMaxAttr());
  if (!llvm::errorToBool(cast<NodeOpInterface>(*wide).checkLimits()))
    rewriter.replaceOp(op, wide);
}

namespace {
struct XNNWidenChannelsPass
    : xnn::impl::XNNWidenChannelsBase<XNNWidenChannelsPass> {
  void runOnOperation() override {
    getOperation().walk(widen);
    nn::eraseDeadOps(getOperation());
  }
};
} // namespace
