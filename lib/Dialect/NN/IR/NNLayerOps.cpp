//===- NNLayerOps.cpp - Layers with parameters ----------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

SmallVector<Window> ConvOp::getWindows() {
  return zipWindows(getShape(getWeight()).drop_front(2), getStrides(),
                    getDilations(), getPadBegin(), getPadEnd());
}

SmallVector<int64_t> ConvOp::getChannelBlocks() {
  ArrayRef<int64_t> weight = getShape(getWeight());
  SmallVector<int64_t> blocks(weight.size(), 1);
  blocks[0] = getTransposed() ? getGroupsAttr().getInt() : weight[0];
  blocks[1] = getTransposed() ? weight[1] : 1;
  return blocks;
}

int64_t ConvOp::countMACs() {
  // The whole weight is applied at each position of this tensor.
  Sizes sizes = getSizes(getTransposed() ? getInput() : getResult());
  sizes[1] = getWeight().getType().getNumElements();
  return getExample(*this, countElements(sizes));
}

LogicalResult ConvOp::verify() {
  if (failed(verifySpatialInput(*this)))
    return failure();
  ArrayRef<int64_t> input = getShape(getInput());
  ArrayRef<int64_t> weight = getShape(getWeight());
  size_t numSpatial = input.size() - 2;
  int64_t groups = getGroupsAttr().getInt();
  if (weight.size() != input.size())
    return emitOpError() << "weight must have the input's rank, "
                         << input.size() << ", but has " << weight.size();
  if (ShapedType::isDynamicShape(weight))
    return emitOpError("weight must have a static shape");
  if (failed(verifyList(*this, "strides", getStrides(), numSpatial, 1)) ||
      failed(verifyList(*this, "dilations", getDilations(), numSpatial, 1)) ||
      failed(verifyList(*this, "padding", getPadBegin(), numSpatial, 0)) ||
      failed(verifyList(*this, "padding", getPadEnd(), numSpatial,
                        getTransposed() ? INT32_MIN : 0)) ||
      failed(verifyList(*this, "groups", groups, 1, 1)))
    return failure();
  if (weight[0] % groups != 0)
    return emitOpError() << "cannot split " << weight[0] << " channels into "
                         << groups << " groups";
  int64_t inChannels = weight[1] * groups, outChannels = weight[0];
  if (getTransposed())
    std::swap(inChannels, outChannels);
  if (ShapedType::isStatic(input[1]) && input[1] != inChannels)
    return emitOpError() << "input must have " << inChannels
                         << " channels, but has " << input[1];
  if (getBias() && failed(verifyShape(*this, "bias", getBias(), outChannels)))
    return failure();

  SmallVector<int64_t> shape{input[0], outChannels};
  if (failed(appendWindowedSizes(*this, getWindows(), input.drop_front(2),
                                 shape, getTransposed())))
    return failure();
  return verifyResultShape(*this, shape);
}

/// The weight is a matrix whose dimension `channelAxis` counts the outputs.
static LogicalResult verifyGemm(WeightedOpInterface op, size_t channelAxis) {
  SmallVector<int64_t> shape(getShape(op.getInput()));
  if (shape.empty())
    return op.emitOpError("input must have rank 1 or more");
  SmallVector<int64_t> weight(2, shape.back());
  weight[channelAxis] = ShapedType::kDynamic;
  if (failed(verifyShape(op, "weight", op.getWeight(), weight)))
    return failure();
  shape.back() = getShape(op.getWeight())[channelAxis];
  if (op.getBias() &&
      failed(verifyShape(op, "bias", op.getBias(), shape.back())))
    return failure();
  return verifyResultShape(op, shape);
}

LogicalResult LinearOp::verify() { return verifyGemm(*this, 0); }
LogicalResult MmOp::verify() { return verifyGemm(*this, 1); }
LogicalResult AddmmOp::verify() { return verifyGemm(*this, 1); }

int64_t MatmulOp::countMACs() {
  return getExample(*this, countElements(getSizes(getType())) *
                               getSizes(getLhs()).back());
}

LogicalResult MatmulOp::verify() { return verifyMatmul(*this); }

LogicalResult EmbeddingOp::verify() {
  if (getShape(getTable()).front() == 0)
    return emitOpError("table must have a row");
  SmallVector<int64_t> shape(getShape(getInput()));
  shape.push_back(getShape(getTable()).back());
  return verifyResultShape(*this, shape);
}

llvm::Expected<ChannelAffine> BatchNormOp::getAffineForm() {
  std::vector<ConstantData> parameters;
  for (Value parameter : getOperands().drop_front()) {
    ElementsAttr attr = matchConstant(parameter);
    if (!attr)
      return makeError("its parameters are not constants");
    llvm::Expected<ConstantData> data = ConstantData::read(attr);
    if (!data)
      return data.takeError();
    parameters.push_back(std::move(*data));
  }

  ChannelAffine affine;
  double epsilon = getEpsilonAttr().getValueAsDouble();
  for (auto [mean, variance, weight, bias] : llvm::zip(
           parameters[0].getValues<float>(), parameters[1].getValues<float>(),
           parameters[2].getValues<float>(),
           parameters[3].getValues<float>())) {
    affine.factors.push_back(weight / std::sqrt(variance + epsilon));
    affine.offsets.push_back(bias - mean * affine.factors.back());
  }
  return affine;
}

LogicalResult BatchNormOp::verify() {
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.size() < 2)
    return emitOpError("input must have a batch and channels");
  return success(
      succeeded(verifyShape(*this, "mean", getMean(), shape[1])) &&
      succeeded(verifyShape(*this, "variance", getVariance(), shape[1])) &&
      succeeded(verifyShape(*this, "weight", getWeight(), shape[1])) &&
      succeeded(verifyShape(*this, "bias", getBias(), shape[1])) &&
      succeeded(verifyResultShape(*this, shape)));
}
