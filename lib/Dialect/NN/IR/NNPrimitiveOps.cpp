//===- NNPrimitiveOps.cpp - The ops around the layers ---------------------===//

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"

#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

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

LogicalResult SearchSortedOp::verify() {
  ArrayRef<int64_t> sorted = getShape(getSorted());
  SmallVector<int64_t> shape(getShape(getInput()));
  if (sorted.size() == 1)
    return success();
  if (shape.empty())
    return verifyRank(*this, "sorted", getSorted(), 1);
  shape.back() = ShapedType::kDynamic;
  return verifyShape(*this, "sorted", getSorted(), shape);
}

LogicalResult ResampleOp::verify() {
  if (failed(verifyAxes(*this, getAxisAttr().getInt())))
    return failure();
  SmallVector<int64_t> shape(getShape(getInput()));
  shape[getAxis()] = getShape(getStarts())[0];
  return success(
      succeeded(verifyShape(*this, "weights", getWeights(),
                            {shape[getAxis()], ShapedType::kDynamic})) &&
      succeeded(verifyResultShape(*this, shape)));
}

LogicalResult NmsOp::verify() {
  return verifyShape(*this, "boxes", getBoxes(), {getType().getDimSize(0), 4});
}

LogicalResult RoiAlignOp::verify() {
  constexpr int64_t any = ShapedType::kDynamic;
  return success(
      succeeded(verifyShape(*this, "boxes", getBoxes(),
                            {getType().getDimSize(0), 5})) &&
      succeeded(verifyShape(*this, "input", getInput(),
                            {any, getType().getDimSize(1), any, any})));
}

int64_t CellOp::countGates(StringRef kind) {
  return kind == "lstm" ? 4 : kind == "gru" ? 3 : 1;
}

static LogicalResult verifyStateCount(Operation *op, StringRef kind,
                                      size_t count) {
  size_t wanted = kind == "lstm" ? 2 : 1;
  if (count == wanted)
    return success();
  return op->emitOpError() << "needs " << wanted << " state(s), but has "
                           << count;
}

LogicalResult CellOp::verify() {
  if (failed(verifyStateCount(*this, getKind(), getNumResults())))
    return failure();
  ArrayRef<int64_t> state = getShape(getState());
  if (ShapedType::isDynamic(state[1]))
    return emitOpError("needs a state of a static width");
  SmallVector<int64_t> gates{state[0], state[1] * countGates(getKind())};
  return success(
      succeeded(verifyShape(*this, "from_input", getFromInput(), gates)) &&
      succeeded(verifyShape(*this, "from_hidden", getFromHidden(), gates)) &&
      llvm::all_of(getNext(), [&](Value next) {
        return succeeded(verifyShape(*this, "result", next, state));
      }));
}

LogicalResult RecurrentOp::verify() {
  if (failed(verifyStateCount(*this, getKind(), getLast().size())))
    return failure();
  if (size_t count = getOthers().size() - getLast().size();
      count < 2 || count > 5 || (count % 2 != 0 && getKind() != "lstm"))
    return emitOpError("needs its states, two weights, two biases or none, and "
                       "only for an LSTM a projection");
  ArrayRef<int64_t> input = getShape(getInput());
  int64_t hidden = getShape(getOutput())[2],
          width = getShape(getLast().back())[1];
  if (ShapedType::isDynamicShape({input[2], hidden, width}) ||
      !llvm::all_of(getOperandTypes(), hasKnownSizes))
    return emitOpError("needs static widths, and other sizes that are known");
  int64_t gates = width * CellOp::countGates(getKind());
  auto has = [&](StringRef what, Value value, ArrayRef<int64_t> shape) {
    return !value || succeeded(verifyShape(*this, what, value, shape));
  };
  int64_t projected = getProjection() ? hidden : width;
  return success(
      has("result", getOutput(), {input[0], input[1], projected}) &&
      has("hidden state", getStates().front(), {input[1], hidden}) &&
      has("last hidden state", getLast().front(), {input[1], hidden}) &&
      has("state", getStates().back(), {input[1], width}) &&
      has("last state", getLast().back(), {input[1], width}) &&
      has("input's weight", getWeight(0), {gates, input[2]}) &&
      has("hidden state's weight", getWeight(1), {gates, hidden}) &&
      has("bias", getBias(0), gates) && has("bias", getBias(1), gates) &&
      has("projection", getProjection(), {hidden, width}));
}
