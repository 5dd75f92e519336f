//===- NodeLowering.cpp - The activations of a node -----------------------===//

#include "NodeLowering.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;
using llvm::Error;
using llvm::Expected;

static StorageAttr getStorage(Operation *op) {
  auto quantize = dyn_cast<QuantizeOp>(op);
  return quantize ? quantize.getStorage() : cast<DequantizeOp>(op).getStorage();
}

Expected<NodeLowering::Encoding> NodeLowering::getEncoding(Operation *qdq) {
  StorageAttr storage = getStorage(qdq);
  auto unbound = qdq->getOperand(1).getDefiningOp<QParamsOp>();
  if (!unbound) {
    auto params =
        BlockQParams::read(qdq->getOperand(1), qdq->getOperand(2), storage);
    if (!params)
      return params.takeError();
    return Encoding{std::move(*params), storage};
  }
  if (!isTrial)
    return makeError("observer '{0}' is not bound; run --quant-convert first",
                     unbound.getObserver());

  // The partitioner shifts u8 to i8 once the zero point is known.
  operands.hasUnboundScales = true;
  if (!storage.isSigned())
    storage = StorageAttr::get(builder.getContext(), StorageKind::I8,
                               storage.getMin() - 128, storage.getMax() - 128);
  // A scale near 1 breaks no bound, and still tells activations apart.
  auto offset = static_cast<uint16_t>(llvm::xxh3_64bits(unbound.getObserver()));
  bool isWeight =
      llvm::is_contained(qdq->getUsers(), node.root) &&
      !llvm::is_contained(node.getDataOperands(), qdq->getResult(0));
  RankedTensorType type = unbound.getScale().getType();
  return Encoding{{llvm::to_vector(type.getShape()),
                   std::vector<float>(type.getNumElements(),
                                      isWeight ? 1 : 1 + offset * 0x1p-16f),
                   std::vector<int32_t>(type.getNumElements(),
                                        getSymmetricZeroPoint(storage))},
                  storage};
}

/// The type has the full range; `lowerBounds` applies a narrower one.
Expected<Type> NodeLowering::getActivationType(Operation *qdq) {
  Expected<Encoding> encoding = getEncoding(qdq);
  if (!encoding)
    return encoding.takeError();
  auto &[params, storage] = *encoding;
  if (storage.isFloat())
    return makeError("XNNPACK is slower with f16 activations than with f32");
  if (params.scales.size() != 1)
    return makeError("XNNPACK needs one scale for a whole activation");
  auto [min, max] = StorageAttr::getFullRange(storage.getKind());
  return quant::UniformQuantizedType::get(
      storage.isSigned() ? quant::QuantizationFlags::Signed : 0,
      storage.getElementType(), builder.getF32Type(), params.scales.front(),
      params.zeroPoints.front(), min, max);
}

Expected<Type> NodeLowering::getInputElementType(Value operand) {
  auto dequantize = node.precision == Precision::Static
                        ? operand.getDefiningOp<DequantizeOp>()
                        : dyn_cast<DequantizeOp>(node.root);
  if (!dequantize)
    return getElementTypeOrSelf(operand);
  Expected<Type> type = getActivationType(dequantize);
  auto quantize =
      lookIntoGroup(dequantize.getInput()).getDefiningOp<QuantizeOp>();
  if (!type || !quantize)
    return type;

  // A value has one set of parameters in XNNPACK.
  Expected<Type> written = getActivationType(quantize);
  if (written && *written != *type)
    return makeError("its input is dequantized with other parameters than it "
                     "was quantized with");
  return written;
}

Expected<ElementsAttr> NodeLowering::readConstant(Value value) {
  if (isTrial)
    return cast<ElementsAttr>(builder.getZeroAttr(value.getType()));
  return evaluateConstantData(value);
}

Value NodeLowering::createConstant(ElementsAttr data, Type elementType) {
  return ConstantOp::create(builder, node.root->getLoc(),
                            data.getShapedType().clone(elementType), data);
}

Error NodeLowering::lowerInputs() {
  for (Value operand : node.getDataOperands()) {
    Expected<Type> elementType = getInputElementType(operand);
    if (!elementType)
      return elementType.takeError();
    Value source = node.getSource(operand);
    if (!isConstantData(source)) {
      operands.inputs.push_back(
          lookUpInput(source, getTensorType(getSizes(source), *elementType)));
      continue;
    }
    Expected<ElementsAttr> data = readConstant(source);
    if (!data)
      return data.takeError();
    operands.inputs.push_back(createConstant(*data, *elementType));
  }
  return Error::success();
}

/// Whether the result can only hold what the inputs' storage does.
static bool staysInRange(const Node &node) {
  if (!node.quantize || !nn::has<nn::StaysInRange>(node.root))
    return false;
  return llvm::all_of(node.getDataOperands(), [&](Value operand) {
    return getStorage(operand.getDefiningOp()) == getStorage(node.quantize);
  });
}

/// Joins the clamp's bounds with those of a narrow storage. A bound that
/// saturation already applies, such as that of a ReLU whose result has no
/// negative values, is left out: after an add, it would cost a pass.
Error NodeLowering::lowerBounds() {
  double min = -INFINITY, max = INFINITY, least = min, greatest = max;
  if (auto clamp =
          dyn_cast<nn::ClampOpInterface>(node.clamp ? node.clamp : node.root))
    std::tie(min, max) = clamp.getBounds();

  if (auto type =
          dyn_cast<quant::UniformQuantizedType>(operands.resultElementType)) {
    Expected<Encoding> encoding = getEncoding(node.getOps().back());
    if (!encoding)
      return encoding.takeError();
    auto getReal = [&](int64_t stored, double offset = 0) {
      return (static_cast<double>(stored - type.getZeroPoint()) + offset) *
             type.getScale();
    };
    least = getReal(type.getStorageTypeMin(), 0.25);
    greatest = getReal(type.getStorageTypeMax(), -0.25);
    if (!staysInRange(node)) {
      min = std::max(min, getReal(encoding->storage.getMin()));
      max = std::min(max, getReal(encoding->storage.getMax()));
    }
  }
  if (min > least)
    operands.min = builder.getF32FloatAttr(static_cast<float>(min));
  if (max < greatest)
    operands.max = builder.getF32FloatAttr(static_cast<float>(max));
  return Error::success();
}

/// A size that depends on the data may be 0, which XNNPACK does not take. A
/// delegate is then left out, which is right if all its values are empty.
static Error checkEmptyTogether(const Node &node) {
  Value result = node.getResult();
  if (llvm::all_of(
          node.root->getOperandTypes(),
          [](Type type) { return cast<ShapedType>(type).hasStaticShape(); }) &&
      cast<ShapedType>(result.getType()).hasStaticShape())
    return Error::success();
  SmallVector<unsigned> symbols = nn::getDataSymbols(node.root);
  auto findDataSizes = [&](Value value) {
    return llvm::filter_to_vector(getSizes(value), [&](Size size) {
      return nn::dependsOn(size, symbols);
    });
  };
  for (Value input : node.getInputs())
    if (findDataSizes(input) != findDataSizes(result))
      return makeError("a size depends on the data, and XNNPACK takes no empty "
                       "tensor");
  return Error::success();
}

Expected<Value> NodeLowering::run() {
  for (Type type :
       llvm::concat<Type>(llvm::to_vector(node.root->getOperandTypes()),
                          llvm::to_vector(node.root->getResultTypes()))) {
    auto shaped = dyn_cast<RankedTensorType>(type);
    if (!shaped)
      return makeError("XNNPACK has only tensors of known rank");
    if (!hasKnownSizes(type) || llvm::is_contained(shaped.getShape(), 0))
      return makeError("shape {0} {1}", formatShape(shaped.getShape()),
                       hasKnownSizes(type) ? "is empty"
                                           : "has sizes of unknown origin");
  }

  if (Error error = checkEmptyTogether(node))
    return error;

  operands.isDynamic = node.precision == Precision::Dynamic;
  operands.isPerPixel = node.isPerPixel();
  operands.resultElementType = getElementTypeOrSelf(node.getResult());
  if (auto quantize = dyn_cast<QuantizeOp>(node.getOps().back()))
    if (Error error =
            getActivationType(quantize).moveInto(operands.resultElementType))
      return error;
  if (Error error = lowerInputs())
    return error;
  if (auto weighted = dyn_cast<nn::WeightedOpInterface>(node.root)) {
    if (Error error = lowerFilter(weighted))
      return error;
    if (Error error = lowerBias(weighted))
      return error;
  }
  if (Error error = lowerBounds())
    return error;

  Expected<Value> result = emitOps(builder, node.root, operands);
  bool isClamped =
      nn::has<nn::AbsorbsClamp>(node.root) ||
      isa<nn::ClampOpInterface, nn::WeightedOpInterface>(node.root);
  if (!result || isClamped || (!operands.min && !operands.max))
    return result;
  return ClampOp::create(builder, node.root->getLoc(), result->getType(),
                         *result, operands.min, operands.max);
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
