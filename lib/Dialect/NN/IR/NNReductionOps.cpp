//===- NNReductionOps.cpp - Pools and reductions --------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

template <typename PoolOp>
static SmallVector<Window> getPoolWindows(PoolOp op,
                                          ArrayRef<int64_t> dilations) {
  SmallVector<Window> windows =
      zipWindows(op.getKernel(), op.getStrides(), dilations, op.getPadding(),
                 op.getPadding());
  for (auto [window, size] :
       llvm::zip(windows, getShape(op.getInput()).drop_front(2)))
    if (op.getCeilMode())
      window = window.roundedUp(size);
  return windows;
}

template <typename PoolOp>
static LogicalResult verifyPool(PoolOp op) {
  ArrayRef<int64_t> input = getShape(op.getInput());
  size_t numSpatial = input.size() - 2;
  if (failed(verifyList(op, "kernel", op.getKernel(), numSpatial, 1)) ||
      failed(verifyList(op, "strides", op.getStrides(), numSpatial, 1)) ||
      failed(verifyList(op, "padding", op.getPadding(), numSpatial, 0)))
    return failure();
  for (auto [padding, size] : llvm::zip(op.getPadding(), op.getKernel()))
    if (padding > size / 2)
      return op.emitOpError() << "padding " << padding
                              << " exceeds half of the kernel, " << size;

  SmallVector<int64_t> shape(input.take_front(2));
  if (failed(
          appendWindowedSizes(op, op.getWindows(), input.drop_front(2), shape)))
    return failure();
  return verifyResultShape(op, shape);
}

SmallVector<Window> MaxPoolOp::getWindows() {
  return getPoolWindows(*this, getDilations());
}

LogicalResult MaxPoolOp::verify() {
  if (failed(verifySpatialInput(*this)) ||
      failed(verifyList(*this, "dilations", getDilations(),
                        getShape(getInput()).size() - 2, 1)))
    return failure();
  return verifyPool(*this);
}

SmallVector<Window> AvgPoolOp::getWindows() {
  return getPoolWindows(*this, /*dilations=*/{});
}

SmallVector<Span> AvgPoolOp::getSpans(unsigned spatialDim) {
  Window window = getWindows()[spatialDim];
  int64_t size = getShape(getInput())[2 + spatialDim];
  SmallVector<Span> spans;
  for (int64_t i = 0; i < window.getOutputSize(size); ++i) {
    int64_t paddedBegin = i * window.stride - window.padBegin;
    int64_t paddedEnd =
        std::min(paddedBegin + window.size, size + getPadding()[spatialDim]);
    int64_t begin = std::max<int64_t>(paddedBegin, 0);
    int64_t end = std::min(paddedEnd, size);
    spans.push_back(
        {begin, end,
         getCountIncludePad() ? paddedEnd - paddedBegin : end - begin});
  }
  return spans;
}

LogicalResult AvgPoolOp::verify() {
  return failed(verifySpatialInput(*this)) ? failure() : verifyPool(*this);
}

bool AdaptiveAvgPoolOp::isGlobal() {
  return llvm::all_of(getType().getShape().drop_front(2),
                      [](int64_t size) { return size == 1; });
}

static LogicalResult verifyAdaptivePool(Operation *op) {
  if (failed(verifySpatialInput(op)))
    return failure();
  ArrayRef<int64_t> input = getShape(op->getOperand(0));
  SmallVector<int64_t> shape(input.take_front(2));
  shape.resize(input.size(), ShapedType::kDynamic);
  if (failed(verifyResultShape(op, shape)))
    return failure();
  if (llvm::is_contained(input.drop_front(2), 0) ||
      llvm::is_contained(getShape(op->getResult(0)).drop_front(2), 0))
    return op->emitOpError("spatial sizes must not be 0");
  return success();
}

LogicalResult AdaptiveAvgPoolOp::verify() { return verifyAdaptivePool(*this); }
LogicalResult AdaptiveMaxPoolOp::verify() { return verifyAdaptivePool(*this); }

bool MeanOp::passesChannelScale(int64_t axis) {
  return llvm::all_of(getAxes(), [&](int64_t dim) { return dim > axis; });
}

LogicalResult SoftmaxOp::verify() {
  return verifyAxis(*this, getAxisAttr().getInt());
}

LogicalResult ResizeBilinearOp::verify() {
  ArrayRef<int64_t> input = getShape(getInput());
  if (input.size() != 4 || llvm::is_contained(input.take_back(2), 0))
    return emitOpError("input must be N x C x H x W, with rows and columns");
  if (std::optional<ArrayRef<float>> steps = getSteps();
      steps && (steps->size() != 2 || !llvm::all_of(*steps, [](float step) {
                  return step > 0 && std::isfinite(step);
                })))
    return emitOpError("steps must be 2 positive numbers");
  return verifyResultShape(
      *this, {input[0], input[1], ShapedType::kDynamic, ShapedType::kDynamic});
}
