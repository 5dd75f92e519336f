//===- NNPrimitiveOps.cpp - The ops around the layers ---------------------===//

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static SmallVector<int64_t> getDims(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::getDim));
}

/// Each of `tensors` broadcasts to what they do together.
static LogicalResult verifyBroadcastTogether(Operation *op,
                                             ValueRange tensors) {
  SmallVector<int64_t> shape = getDims(broadcastSizes(tensors));
  return success(llvm::all_of(tensors, [&](Value tensor) {
    return succeeded(verifyBroadcastsTo(op, "operand", tensor, shape));
  }));
}

static LogicalResult verifyResultBroadcasts(Operation *op) {
  if (failed(verifyBroadcastTogether(op, op->getOperands())))
    return failure();
  return verifyResultShape(op, getDims(broadcastSizes(op->getOperands())));
}

static LogicalResult verifyRank(Operation *op, StringRef what, Value value,
                                size_t rank) {
  return verifyShape(op, what, value,
                     SmallVector<int64_t>(rank, ShapedType::kDynamic));
}

static LogicalResult verifyKeepsRank(Operation *op) {
  return verifyRank(op, "input", op->getOperand(0),
                    getShape(op->getResult(0)).size());
}

static LogicalResult verifyCount(Operation *op, ValueRange indices) {
  size_t rank = getShape(op->getResult(0)).size();
  if (indices.size() == rank)
    return success();
  return op->emitOpError() << "needs an index for each of " << rank
                           << " dimensions, but has " << indices.size();
}

static LogicalResult verifyOnePerDimension(Operation *op, ValueRange indices) {
  return success(succeeded(verifyKeepsRank(op)) &&
                 succeeded(verifyCount(op, indices)));
}

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.cpp.inc"

void NNDialect::addPrimitives() {
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.cpp.inc"
      >();
}

LogicalResult IotaOp::verify() {
  return verifyAxis(*this, getAxisAttr().getInt());
}

LogicalResult ConvertOp::verify() {
  return verifyBroadcastsTo(*this, "input", getInput(), getType().getShape());
}

OpFoldResult ConvertOp::fold(FoldAdaptor) {
  return !getBoolean() && getInput().getType() == getType() ? getInput()
                                                            : OpFoldResult();
}

IndexedElements::IndexedElements(Value input, ValueRange indices,
                                 ArrayRef<int64_t> axes)
    : sizes(reduceSizes(getSizes(input), axes, /*keepDims=*/false)) {
  Sizes block = broadcastSizes(indices);
  if (axes.back() - axes.front() + 1 == static_cast<int64_t>(axes.size()))
    firstOfIndices = axes.front();
  rankOfIndices = block.size();
  sizes.insert(sizes.begin() + firstOfIndices, block.begin(), block.end());
}

static LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes) {
  int64_t rank = cast<ShapedType>(op->getOperand(0).getType()).getRank();
  if (axes.empty() ||
      (axes.front() >= 0 && axes.back() < rank &&
       llvm::adjacent_find(axes, std::greater_equal<>()) == axes.end()))
    return success();
  return op->emitOpError() << "axes must ascend from 0 to " << rank - 1;
}

template <typename OpT>
static LogicalResult verifyIndexing(OpT op) {
  if (op.getAxes().empty() || op.getAxes().size() != op.getIndices().size())
    return op.emitOpError("needs an axis for each tensor of indices");
  return success(succeeded(verifyAxes(op, op.getAxes())) &&
                 succeeded(verifyBroadcastTogether(op, op.getIndices())));
}

LogicalResult IndexOp::verify() {
  if (failed(verifyIndexing(*this)))
    return failure();
  return verifyResultShape(
      *this,
      getDims(IndexedElements(getInput(), getIndices(), getAxes()).sizes));
}

LogicalResult IndexPutOp::verify() {
  if (failed(verifyIndexing(*this)))
    return failure();
  SmallVector<int64_t> shape =
      getDims(IndexedElements(getInput(), getIndices(), getAxes()).sizes);
  // As in PyTorch, the updates may have more leading dimensions of size 1.
  while (shape.size() < getShape(getUpdates()).size())
    shape.insert(shape.begin(), 1);
  return verifyBroadcastsTo(*this, "updates", getUpdates(), shape);
}

LogicalResult GatherOp::verify() {
  return success(succeeded(verifyKeepsRank(*this)) &&
                 succeeded(verifyAxis(*this, getAxisAttr().getInt())));
}

LogicalResult ScatterOp::verify() {
  size_t rank = getType().getRank();
  return success(succeeded(verifyAxis(*this, getAxisAttr().getInt())) &&
                 succeeded(verifyRank(*this, "indices", getIndices(), rank)) &&
                 (getShape(getUpdates()).empty() ||
                  succeeded(verifyRank(*this, "updates", getUpdates(), rank))));
}

LogicalResult ReverseOp::verify() { return verifyAxes(*this, getAxes()); }

LogicalResult UnfoldOp::verify() {
  return success(succeeded(verifyAxes(*this, getAxisAttr().getInt())) &&
                 succeeded(verifyRank(*this, "result", getResult(),
                                      getShape(getInput()).size() + 1)));
}

LogicalResult DynamicSliceOp::verify() {
  return verifyOnePerDimension(*this, getOffsets());
}

LogicalResult UpdateSliceOp::verify() {
  return success(succeeded(verifyCount(*this, getOffsets())) &&
                 succeeded(verifyRank(*this, "update", getUpdate(),
                                      getType().getRank())) &&
                 succeeded(verifyBroadcastsTo(*this, "input", getInput(),
                                              getType().getShape())));
}

LogicalResult ArgsortOp::verify() {
  if (failed(verifyKeepsRank(*this)) ||
      failed(verifyAxis(*this, getAxisAttr().getInt())))
    return failure();
  SmallVector<int64_t> shape(getShape(getInput()));
  shape[getAxis()] = ShapedType::kDynamic;
  return verifyResultShape(*this, shape);
}
