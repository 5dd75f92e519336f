//===- NodeLowering.cpp - Types and constants of a node -------------------===//

#include "NodeLowering.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;
using llvm::Error;
using llvm::Expected;

namespace {

/// Resolves the operands of a node. In a trial, zeros stand in for weights.
class NodeLowering {
public:
  NodeLowering(OpBuilder &builder, const Node &node, InputLookup lookUpInput,
               bool isTrial)
      : builder(builder), node(node), lookUpInput(lookUpInput),
        isTrial(isTrial) {}

  Expected<Value> run();

private:
  template <typename CastOp>
  Expected<BlockQParams> getParams(CastOp op);
  template <typename CastOp>
  Expected<Type> getActivationType(CastOp op);
  Expected<Type> getInputElementType(Value operand);
  Expected<Type> getFilterElementType(DequantizeOp dequantize);

  Expected<Value> lowerConstant(Value value, Type elementType,
                                bool isFilter = false);
  Expected<Value> lowerQuantizedBias(Value bias);
  Error lowerInputs();
  Error lowerWeights(nn::WeightedOpInterface layer);
  void lowerClamp(nn::ClampOpInterface clamp);

  OpBuilder &builder;
  const Node &node;
  InputLookup lookUpInput;
  bool isTrial;
  bool sawUnboundObserver = false;
  NodeOperands operands;
};

} // namespace

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

template <typename CastOp>
Expected<BlockQParams> NodeLowering::getParams(CastOp op) {
  auto unbound = op.getScale().template getDefiningOp<QParamsOp>();
  if (!unbound)
    return BlockQParams::read(op.getScale(), op.getZeroPoint(),
                              op.getStorage());
  if (!isTrial)
    return makeError("observer '{0}' is not bound; run --quant-convert first",
                     unbound.getObserver());

  // A scale near 1 breaks no bound, and still tells observers apart.
  sawUnboundObserver = true;
  auto offset = static_cast<uint16_t>(llvm::xxh3_64bits(unbound.getObserver()));
  RankedTensorType type = unbound.getScale().getType();
  return BlockQParams{
      llvm::to_vector(type.getShape()),
      std::vector<float>(type.getNumElements(), 1 + offset * 0x1p-16f),
      std::vector<int32_t>(type.getNumElements(),
                           getSymmetricZeroPoint(op.getStorage()))};
}

static unsigned getFlags(StorageAttr storage) {
  return storage.isSigned() ? quant::QuantizationFlags::Signed : 0;
}

template <typename CastOp>
Expected<Type> NodeLowering::getActivationType(CastOp op) {
  Expected<BlockQParams> params = getParams(op);
  if (!params)
    return params.takeError();
  if (params->scales.size() != 1)
    return makeError("XNNPACK needs one scale for a whole activation");
  StorageAttr storage = op.getStorage();
  return quant::UniformQuantizedType::get(
      getFlags(storage), storage.getElementType(), builder.getF32Type(),
      params->scales.front(), params->zeroPoints.front(), storage.getMin(),
      storage.getMax());
}

Expected<Type> NodeLowering::getInputElementType(Value operand) {
  auto dequantize = node.runsInInt8() ? operand.getDefiningOp<DequantizeOp>()
                                      : dyn_cast<DequantizeOp>(node.root);
  if (!dequantize)
    return getElementTypeOrSelf(operand);
  Expected<Type> type = getActivationType(dequantize);
  auto quantize = dequantize.getInput().getDefiningOp<QuantizeOp>();
  if (!type || !quantize)
    return type;

  // A value has one set of parameters in XNNPACK.
  Expected<Type> written = getActivationType(quantize);
  if (written && *written != *type)
    return makeError("its input is dequantized with other parameters than it "
                     "was quantized with");
  return written;
}

Expected<Type> NodeLowering::getFilterElementType(DequantizeOp dequantize) {
  Expected<BlockQParams> params = getParams(dequantize);
  if (!params)
    return params.takeError();
  int64_t channels = dequantize.getType().getDimSize(0);
  auto count = static_cast<int64_t>(params->scales.size());
  if (count != 1 && (count != channels || params->shape.front() != channels))
    return makeError("XNNPACK needs weights scaled by tensor or by output "
                     "channel");

  SmallVector<double> scales;
  SmallVector<int64_t> zeroPoints;
  for (int64_t channel = 0; channel < channels; ++channel) {
    scales.push_back(params->scales[channel % count]);
    zeroPoints.push_back(params->zeroPoints[channel % count]);
  }
  StorageAttr storage = dequantize.getStorage();
  return quant::UniformQuantizedPerAxisType::get(
      getFlags(storage), storage.getElementType(), builder.getF32Type(), scales,
      zeroPoints, /*quantizedDimension=*/0, storage.getMin(), storage.getMax());
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Expected<Value> NodeLowering::lowerConstant(Value value, Type elementType,
                                            bool isFilter) {
  auto type = cast<RankedTensorType>(value.getType());
  SmallVector<int64_t> order = isFilter
                                   ? getChannelsLastOrder(type.getRank())
                                   : llvm::to_vector(llvm::seq(type.getRank()));
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), order);
  if (isFilter && shape.size() == 3)
    shape.insert(shape.begin() + 1, 1); // A 1-D convolution has one row.

  Expected<ElementsAttr> data =
      isTrial ? cast<ElementsAttr>(builder.getZeroAttr(type.clone(shape)))
              : evaluateConstantData(value);
  if (data && !isTrial)
    data = permuteElements(*data, order);
  if (data && !isTrial)
    data = reshapeElements(*data, shape);
  if (!data)
    return data.takeError();
  return ConstantOp::create(builder, value.getLoc(),
                            RankedTensorType::get(shape, elementType), *data);
}

Expected<Value> NodeLowering::lowerQuantizedBias(Value bias) {
  auto type = RankedTensorType::get(getShape(bias), builder.getI32Type());
  std::vector<int32_t> integers(type.getNumElements());
  if (!sawUnboundObserver) {
    Expected<ElementsAttr> attr = evaluateConstantData(bias);
    if (!attr)
      return attr.takeError();
    Expected<ConstantData> data = ConstantData::read(*attr);
    if (!data)
      return data.takeError();

    auto input = cast<quant::UniformQuantizedType>(
        getElementTypeOrSelf(operands.inputs.front()));
    auto filter = cast<quant::UniformQuantizedPerAxisType>(
        getElementTypeOrSelf(operands.filter));
    // What saturates here is refused by the op's limit on the bias.
    for (auto [integer, real, scale] :
         llvm::zip(integers, data->getValues<float>(), filter.getScales()))
      integer = static_cast<int32_t>(
          std::fmax(-INT32_MAX,
                    std::fmin(std::nearbyint(real / (input.getScale() * scale)),
                              INT32_MAX)));
  }
  return ConstantOp::create(builder, bias.getLoc(), type,
                            createElements(type, integers));
}

Error NodeLowering::lowerInputs() {
  for (Value operand : node.getDataOperands()) {
    Expected<Type> elementType = getInputElementType(operand);
    if (!elementType)
      return elementType.takeError();
    Value source = node.getSource(operand);
    Expected<Value> input =
        isConstantData(source)
            ? lowerConstant(source, *elementType)
            : lookUpInput(source, RankedTensorType::get(getShape(source),
                                                        *elementType));
    if (!input)
      return input.takeError();
    operands.inputs.push_back(*input);
  }
  return Error::success();
}

Error NodeLowering::lowerWeights(nn::WeightedOpInterface layer) {
  Value weight = layer.getWeight(), bias = layer.getBias();
  if (!isConstantData(weight))
    return makeError("XNNPACK needs a constant weight");
  if (bias && !isConstantData(bias))
    return makeError("XNNPACK needs a constant bias");

  Expected<Type> elementType =
      node.runsInInt8()
          ? getFilterElementType(weight.getDefiningOp<DequantizeOp>())
          : Type(builder.getF32Type());
  if (!elementType)
    return elementType.takeError();
  if (Error error =
          lowerConstant(node.getSource(weight), *elementType, /*isFilter=*/true)
              .moveInto(operands.filter))
    return error;
  if (!bias)
    return Error::success();
  return (node.runsInInt8() ? lowerQuantizedBias(bias)
                            : lowerConstant(bias, *elementType))
      .moveInto(operands.bias);
}

/// Leaves out a bound that saturation already applies, such as that of a ReLU
/// whose result has no negative values: after an add, it would cost a pass.
void NodeLowering::lowerClamp(nn::ClampOpInterface clamp) {
  double least = -INFINITY, greatest = INFINITY;
  if (auto type =
          dyn_cast<quant::UniformQuantizedType>(operands.resultElementType)) {
    auto getReal = [&](int64_t stored, double offset) {
      return (static_cast<double>(stored - type.getZeroPoint()) + offset) *
             type.getScale();
    };
    least = getReal(type.getStorageTypeMin(), 0.25);
    greatest = getReal(type.getStorageTypeMax(), -0.25);
  }
  auto [min, max] = clamp.getBounds();
  if (min > least)
    operands.min = builder.getF32FloatAttr(min);
  if (max < greatest)
    operands.max = builder.getF32FloatAttr(max);
}

Expected<Value> NodeLowering::run() {
  for (Type type :
       llvm::concat<Type>(llvm::to_vector(node.root->getOperandTypes()),
                          llvm::to_vector(node.root->getResultTypes())))
    if (auto shaped = cast<ShapedType>(type); !shaped.hasStaticShape())
      return makeError("shape {0} is not static",
                       formatShape(shaped.getShape()));

  operands.resultElementType = getElementTypeOrSelf(node.getResult());
  if (auto quantize = dyn_cast<QuantizeOp>(node.getOps().back()))
    if (Error error =
            getActivationType(quantize).moveInto(operands.resultElementType))
      return error;
  if (Error error = lowerInputs())
    return error;
  if (auto weighted = dyn_cast<nn::WeightedOpInterface>(node.root))
    if (Error error = lowerWeights(weighted))
      return error;
  if (auto clamp =
          dyn_cast<nn::ClampOpInterface>(node.clamp ? node.clamp : node.root))
    lowerClamp(clamp);
  return emitOps(builder, node.root, operands);
}

Expected<Value> xnn::lowerNode(OpBuilder &builder, const Node &node,
                               InputLookup lookUpInput) {
  return NodeLowering(builder, node, lookUpInput, /*isTrial=*/false).run();
}

Error xnn::tryLowering(const Node &node) {
  Block scratch;
  OpBuilder builder(node.root->getContext());
  builder.setInsertionPointToStart(&scratch);
  auto addArgument = [&](Value input, RankedTensorType type) -> Value {
    return scratch.addArgument(type, input.getLoc());
  };
  if (Error error = NodeLowering(builder, node, addArgument, /*isTrial=*/true)
                        .run()
                        .takeError())
    return error;
  for (auto op : scratch.getOps<NodeOpInterface>())
    if (Error error = op.checkLimits())
      return error;
  return Error::success();
}
