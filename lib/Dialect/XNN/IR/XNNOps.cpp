//===- XNNOps.cpp - The xnn dialect, and its ops' shapes ------------------===//

#include "qopt/Dialect/XNN/IR/XNNOps.h"

#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::xnn;

#include "qopt/Dialect/XNN/IR/XNNDialect.cpp.inc"
#include "qopt/Dialect/XNN/IR/XNNEnums.cpp.inc"
#include "qopt/Dialect/XNN/IR/XNNInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "qopt/Dialect/XNN/IR/XNNOps.cpp.inc"

void XNNDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/XNN/IR/XNNOps.cpp.inc"
      >();
}

bool xnn::isDelegate(Operation *op) {
  return op && op->hasAttr(XNNDialect::DelegateAttrHelper::getNameStr());
}

LogicalResult XNNDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attr) {
  if (attr.getName() == getOptionsAttrHelper().getName()) {
    if (isa<StringAttr>(attr.getValue()))
      return success();
    return op->emitError() << attr.getName() << " must be a string";
  }
  if (attr.getName() != getDelegateAttrHelper().getName())
    return op->emitError() << "unknown attribute " << attr.getName();
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function || !function.isPrivate() || !function.getNoInline() ||
      !function.getBody().hasOneBlock() || !isa<UnitAttr>(attr.getValue()))
    return op->emitError() << attr.getName()
                           << " is a unit attribute for private, no_inline "
                              "functions of one block";
  return success();
}

LogicalResult ConstantOp::verify() {
  Type stored = getType().getElementType();
  if (auto quantized = dyn_cast<quant::QuantizedType>(stored))
    stored = quantized.getStorageType();
  if (getValue().getType() == getType().clone(stored))
    return success();
  return emitOpError() << "value must have type " << getType().clone(stored)
                       << ", but has " << getValue().getType();
}

static LogicalResult verifyRank4(Operation *op, StringRef what, Value value) {
  return verifyShape(op, what, value,
                     SmallVector<int64_t>(4, ShapedType::kDynamic));
}

/// Checks what convolutions and pools have in common.
template <typename WindowedOp>
static LogicalResult verifyWindowed(WindowedOp op, int64_t channels) {
  constexpr bool transposed = std::is_same_v<WindowedOp, DeconvolutionOp>;
  if (failed(verifyRank4(op, "input", op.getInput())) ||
      failed(verifyList(op, "strides", op.getStrides(), 2, 1)) ||
      failed(verifyList(op, "padding", op.getPadBegin(), 2, 0)) ||
      failed(verifyList(op, "padding", op.getPadEnd(), 2,
                        transposed ? INT32_MIN : 0)))
    return failure();
  ArrayRef<int64_t> input = getShape(op.getInput());
  SmallVector<int64_t> shape{input[0]};
  if (failed(appendWindowedSizes(op, op.getWindows(), input.slice(1, 2), shape,
                                 transposed)))
    return failure();
  shape.push_back(channels);
  return verifyResultShape(op, shape);
}

template <typename PoolOp>
static LogicalResult verifyPool(PoolOp op) {
  if (failed(verifyRank4(op, "input", op.getInput())) ||
      failed(verifyList(op, "kernel", op.getKernel(), 2, 1)))
    return failure();
  return verifyWindowed(op, getShape(op.getInput()).back());
}

template <typename ConvOp>
static SmallVector<Window> getFilterWindows(ConvOp op) {
  return zipWindows(getShape(op.getFilter()).slice(1, 2), op.getStrides(),
                    op.getDilations(), op.getPadBegin(), op.getPadEnd());
}

template <typename ConvOp>
static LogicalResult verifyConvolution(ConvOp op) {
  int64_t groups = op.getGroupsAttr().getInt();
  if (failed(verifyRank4(op, "filter", op.getFilter())) ||
      failed(verifyList(op, "dilations", op.getDilations(), 2, 1)) ||
      failed(verifyList(op, "groups", groups, 1, 1)))
    return failure();
  ArrayRef<int64_t> filter = getShape(op.getFilter());
  if (failed(verifyWindowed(op, filter[0])))
    return failure();
  int64_t channels = getShape(op.getInput()).back();
  if (filter[0] % groups != 0 || channels % groups != 0 ||
      channels / groups != filter[3])
    return op.emitOpError() << "the channels of input and filter do not make "
                            << groups << " groups";
  return op.getBias() ? verifyShape(op, "bias", op.getBias(), filter[0])
                      : success();
}

SmallVector<Window> ConvolutionOp::getWindows() {
  return getFilterWindows(*this);
}

LogicalResult ConvolutionOp::verify() { return verifyConvolution(*this); }

SmallVector<Window> DeconvolutionOp::getWindows() {
  return getFilterWindows(*this);
}

LogicalResult DeconvolutionOp::verify() { return verifyConvolution(*this); }

LogicalResult BatchMatrixMultiplyOp::verify() {
  return verifyMatmul(*this, getTransposesRhs());
}

LogicalResult FullyConnectedOp::verify() {
  SmallVector<int64_t> shape(getShape(getInput()));
  if (shape.empty())
    return emitOpError("input must have rank 1 or more");
  if (failed(verifyShape(*this, "filter", getFilter(),
                         {ShapedType::kDynamic, shape.back()})))
    return failure();
  shape.back() = getShape(getFilter())[0];
  if (getBias() && failed(verifyShape(*this, "bias", getBias(), shape.back())))
    return failure();
  return verifyResultShape(*this, shape);
}

SmallVector<Window> MaxPoolingOp::getWindows() {
  return zipWindows(getKernel(), getStrides(), getDilations(), getPadBegin(),
                    getPadEnd());
}

LogicalResult MaxPoolingOp::verify() {
  if (failed(verifyList(*this, "dilations", getDilations(), 2, 1)))
    return failure();
  return verifyPool(*this);
}

SmallVector<Window> AveragePoolingOp::getWindows() {
  return zipWindows(getKernel(), getStrides(), /*dilations=*/{}, getPadBegin(),
                    getPadEnd());
}

LogicalResult AveragePoolingOp::verify() { return verifyPool(*this); }

LogicalResult MeanOp::verify() {
  return verifyReduction(*this, getAxes(), /*keepDims=*/true);
}

LogicalResult SumOp::verify() {
  return verifyReduction(*this, getAxes(), /*keepDims=*/true);
}

LogicalResult ResizeBilinearOp::verify() {
  if (failed(verifyRank4(*this, "input", getInput())))
    return failure();
  ArrayRef<int64_t> input = getShape(getInput());
  return verifyResultShape(
      *this, {input[0], ShapedType::kDynamic, ShapedType::kDynamic, input[3]});
}

void ReshapeOp::build(OpBuilder &builder, OperationState &state, Value input,
                      ArrayRef<Size> sizes) {
  build(builder, state, withSizes(input.getType(), sizes), input);
}

LogicalResult ReshapeOp::verify() { return verifyReshape(*this); }

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  Sizes sizes = getSizes(input);
  build(builder, state,
        withSizes(input.getType(),
                  applyPermutation(ArrayRef(sizes), permutation)),
        input, permutation);
}

LogicalResult TransposeOp::verify() {
  return verifyPermutation(*this, getPermutation());
}

LogicalResult ConcatenateOp::verify() {
  return verifyConcatenation(*this, getAxisAttr().getInt());
}

LogicalResult PadOp::verify() {
  return verifyPadding(*this, getPadBegin(), getPadEnd());
}

LogicalResult SliceOp::verify() {
  return verifySlice(*this, getOffsets(),
                     SmallVector<int64_t>(getShape(getInput()).size(), 1));
}
