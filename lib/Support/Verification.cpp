//===- Verification.cpp - Checks that op verifiers share ------------------===//

#include "qopt/Support/Verification.h"

#include "qopt/Support/Error.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

LogicalResult qopt::verifyShape(Operation *op, StringRef what, Value value,
                                ArrayRef<int64_t> expected) {
  if (succeeded(verifyCompatibleShape(getShape(value), expected)))
    return success();
  return op->emitOpError() << what << " must have shape "
                           << formatShape(expected) << ", but has "
                           << formatShape(getShape(value));
}

LogicalResult qopt::verifyList(Operation *op, StringRef name,
                               ArrayRef<int64_t> values, size_t count,
                               int64_t min) {
  if (values.size() != count)
    return op->emitOpError() << name << " must have " << count
                             << " values, but has " << values.size();
  for (int64_t value : values)
    if (value < min || !llvm::isInt<32>(value))
      return op->emitOpError() << name << " must be from " << min
                               << " to 2^31 - 1, but has " << value;
  return success();
}

LogicalResult qopt::appendWindowedSizes(Operation *op, ArrayRef<Window> windows,
                                        ArrayRef<int64_t> inputSizes,
                                        SmallVectorImpl<int64_t> &shape,
                                        bool transposed) {
  for (auto [window, inputSize] : llvm::zip_equal(windows, inputSizes)) {
    shape.push_back(transposed ? window.getTransposedSize(inputSize)
                               : window.getOutputSize(inputSize));
    if (shape.back() == 0 || window.size == 0)
      return op->emitOpError()
             << "window of size " << window.size << " and dilation "
             << window.dilation << " does not fit an input of size "
             << inputSize;
  }
  return success();
}

LogicalResult qopt::verifyBroadcast(Operation *op) {
  ArrayRef<int64_t> lhs = getShape(op->getOperand(0));
  ArrayRef<int64_t> rhs = getShape(op->getOperand(1));
  SmallVector<int64_t> shape;
  if (!OpTrait::util::getBroadcastedShape(lhs, rhs, shape))
    return op->emitOpError() << "shapes " << formatShape(lhs) << " and "
                             << formatShape(rhs) << " do not broadcast";
  return verifyResultShape(op, shape);
}

LogicalResult qopt::verifyReshape(Operation *op) {
  auto from = cast<ShapedType>(op->getOperand(0).getType());
  auto to = cast<ShapedType>(op->getResult(0).getType());
  if (!hasKnownSizes(from) || !hasKnownSizes(to))
    return op->emitOpError("needs static shapes, or sizes in its types");
  if (from.hasStaticShape() && to.hasStaticShape() &&
      from.getNumElements() != to.getNumElements())
    return op->emitOpError() << "cannot turn " << from.getNumElements()
                             << " elements into " << to.getNumElements();
  return success();
}

LogicalResult qopt::verifyPermutation(Operation *op,
                                      ArrayRef<int64_t> permutation) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  if (permutation.size() != shape.size() || !isPermutationVector(permutation))
    return op->emitOpError() << "[" << permutation << "] is no permutation of "
                             << shape.size() << " dimensions";
  return verifyResultShape(op, applyPermutation(shape, permutation));
}

LogicalResult qopt::verifyReduction(Operation *op, ArrayRef<int64_t> axes,
                                    bool keepDims) {
  ArrayRef<int64_t> input = getShape(op->getOperand(0));
  if (axes.empty() || axes.front() < 0 ||
      axes.back() >= static_cast<int64_t>(input.size()) ||
      llvm::adjacent_find(axes, std::greater_equal<>()) != axes.end())
    return op->emitOpError()
           << "axes must be one or more ascending dimensions below "
           << input.size() << ", but are [" << axes << "]";

  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(input)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(dim)))
      shape.push_back(size);
    else if (keepDims)
      shape.push_back(1);
  }
  return verifyResultShape(op, shape);
}

LogicalResult qopt::verifyAxis(Operation *op, int64_t axis) {
  auto rank = static_cast<int64_t>(getShape(op->getResult(0)).size());
  if (axis >= 0 && axis < rank)
    return success();
  return op->emitOpError() << "axis must be a dimension below " << rank
                           << ", but is " << axis;
}

LogicalResult qopt::verifyMatmul(Operation *op, bool transposesRhs) {
  ArrayRef<int64_t> lhs = getShape(op->getOperand(0));
  SmallVector<int64_t> given(getShape(op->getOperand(1))), shape;
  if (transposesRhs && given.size() >= 2)
    std::swap(given.back(), given.end()[-2]);
  ArrayRef<int64_t> rhs = given;
  if (lhs.size() < 2 || rhs.size() < 2 ||
      failed(verifyCompatibleDims({lhs.back(), rhs.drop_back().back()})) ||
      !OpTrait::util::getBroadcastedShape(lhs.drop_back(2), rhs.drop_back(2),
                                          shape))
    return op->emitOpError() << "cannot multiply matrices of shapes "
                             << formatShape(lhs) << " and " << formatShape(rhs);
  shape.append({lhs.drop_back().back(), rhs.back()});
  return verifyResultShape(op, shape);
}

/// `size + added`, which is dynamic if either is.
static int64_t addSizes(int64_t size, int64_t added) {
  return ShapedType::isDynamicShape({size, added}) ? ShapedType::kDynamic
                                                   : size + added;
}

LogicalResult qopt::verifyConcatenation(Operation *op, int64_t axis) {
  if (op->getNumOperands() == 0)
    return op->emitOpError("needs an operand");
  if (failed(verifyAxis(op, axis)))
    return failure();
  SmallVector<int64_t> shape(getShape(op->getResult(0)));
  shape[axis] = ShapedType::kDynamic;
  int64_t total = 0;
  for (Value operand : op->getOperands()) {
    if (failed(verifyShape(op, "each operand", operand, shape)))
      return failure();
    total = addSizes(total, getShape(operand)[axis]);
  }
  shape[axis] = total;
  return verifyResultShape(op, shape);
}

LogicalResult qopt::verifyPadding(Operation *op, ArrayRef<int64_t> before,
                                  ArrayRef<int64_t> after) {
  SmallVector<int64_t> shape(getShape(op->getOperand(0)));
  if (failed(verifyList(op, "padding", before, shape.size(), 0)) ||
      failed(verifyList(op, "padding", after, shape.size(), 0)))
    return failure();
  for (auto [size, low, high] : llvm::zip(shape, before, after))
    size = addSizes(size, low + high);
  return verifyResultShape(op, shape);
}

LogicalResult qopt::verifySlice(Operation *op, ArrayRef<int64_t> offsets,
                                ArrayRef<int64_t> strides) {
  ArrayRef<int64_t> input = getShape(op->getOperand(0));
  if (failed(verifyList(op, "offsets", offsets, input.size(), 0)) ||
      failed(verifyList(op, "strides", strides, input.size(), 1)) ||
      failed(verifyResultShape(
          op, SmallVector<int64_t>(input.size(), ShapedType::kDynamic))))
    return failure();
  for (auto [size, count, offset, stride] :
       llvm::zip(input, getShape(op->getResult(0)), offsets, strides))
    if (ShapedType::isStatic(size) && count > 0 &&
        count > llvm::divideCeilSigned(size - offset, stride))
      return op->emitOpError() << count << " elements from offset " << offset
                               << " do not fit a dimension of size " << size;
  return success();
}

LogicalResult qopt::verifyChannelAxis(Operation *op, ShapedType type,
                                      std::optional<uint64_t> axis) {
  if (axis && (*axis >= type.getShape().size() || type.isDynamicDim(*axis)))
    return op->emitOpError("axis must be a static dimension");
  return success();
}

/// Whether `from`, aligned at the end, can be repeated to `to`.
static bool broadcastsTo(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return from.size() <= to.size() &&
         llvm::all_of_zip(
             from, to.take_back(from.size()), [](int64_t x, int64_t y) {
               return x == 1 || x == y || ShapedType::isDynamicShape({x, y});
             });
}

LogicalResult qopt::verifyBroadcastsTo(Operation *op, StringRef what,
                                       Value value, ArrayRef<int64_t> shape) {
  if (broadcastsTo(getShape(value), shape))
    return success();
  return op->emitOpError() << what << " of shape "
                           << formatShape(getShape(value))
                           << " does not broadcast to " << formatShape(shape);
}

LogicalResult qopt::verifySpatialInput(Operation *op) {
  size_t rank = getShape(op->getOperand(0)).size();
  if (rank < 3 || rank > 5)
    return op->emitOpError() << "input must have a batch, channels and 1 to 3 "
                                "spatial dimensions, but has rank "
                             << rank;
  return success();
}
