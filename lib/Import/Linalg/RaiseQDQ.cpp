//===- RaiseQDQ.cpp - The q/dq ops of the quant dialect -------------------===//
//
// Upstream folds a `dcast` of a `qcast` away, so nothing here may run a driver
// that folds.
//
//===----------------------------------------------------------------------===//

#include "QDQ.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Remarks.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using llvm::Expected;

void qopt::explainNotRaised(Operation *op, StringRef reason) {
  remark::missed(op->getLoc(),
                 remark::RemarkOpts::name("NotRaised").category("raise-to-nn"))
      << remark::metric("Op", op->getName().getStringRef())
      << remark::metric("Reason", reason);
}

Value QDQ::build(OpBuilder &builder, Location loc, Value input) const {
  auto createParameter = [&](Type element, const auto &values) {
    return createConstant(
        builder, loc,
        createElements(RankedTensorType::get(params.shape, element), values));
  };
  Value scale = createParameter(builder.getF32Type(), params.scales);
  Value zeroPoint = createParameter(builder.getI32Type(), params.zeroPoints);
  auto type = cast<RankedTensorType>(input.getType());
  if (!type.getElementType().isF32())
    return DequantizeOp::create(builder, loc, type.clone(builder.getF32Type()),
                                input, scale, zeroPoint, storage);

  Value result =
      QuantizeOp::create(builder, loc, type.clone(builder.getI8Type()), input,
                         scale, zeroPoint, storage);
  if (!matchConstant(input))
    return result;
  std::optional<ElementsAttr> data =
      llvm::expectedToOptional(evaluateConstantData(result));
  return data ? createConstant(builder, input.getLoc(), *data) : result;
}

/// Saturates, so that a zero point that is out of range stays so.
static int32_t narrow(int64_t zeroPoint) {
  return static_cast<int32_t>(
      std::clamp<int64_t>(zeroPoint, INT32_MIN, INT32_MAX));
}

static Expected<BlockQParams> readParameters(quant::QuantizedType element,
                                             ArrayRef<int64_t> shape) {
  BlockQParams params;
  if (auto whole = dyn_cast<quant::UniformQuantizedType>(element)) {
    params.scales.push_back(static_cast<float>(whole.getScale()));
    params.zeroPoints.push_back(narrow(whole.getZeroPoint()));
  } else if (auto axis =
                 dyn_cast<quant::UniformQuantizedPerAxisType>(element)) {
    params.shape.assign(shape.size(), 1);
    params.shape[axis.getQuantizedDimension()] = axis.getScales().size();
    params.scales.assign(axis.getScales().begin(), axis.getScales().end());
    for (int64_t zeroPoint : axis.getZeroPoints())
      params.zeroPoints.push_back(narrow(zeroPoint));
  } else if (auto groups =
                 dyn_cast<quant::UniformQuantizedSubChannelType>(element)) {
    params.shape = llvm::to_vector(groups.getScales().getType().getShape());
    for (const APFloat &scale : groups.getScales().getValues<APFloat>())
      params.scales.push_back(static_cast<float>(scale.convertToDouble()));
    for (const APInt &bits : groups.getZeroPoints().getValues<APInt>())
      params.zeroPoints.push_back(narrow(
          element.isSigned() ? bits.getSExtValue() : bits.getZExtValue()));
  } else {
    return makeError("its quantization is not uniform");
  }

  if (!params.shape.empty() &&
      !llvm::all_of_zip(params.shape, shape, [](int64_t count, int64_t size) {
        return count == 1 || (count > 0 && size > 0 && size % count == 0);
      }))
    return makeError("its parameters vary along a dimension of unknown size");
  if (!llvm::all_of(params.scales, [](float s) { return std::isnormal(s); }))
    return makeError("a scale is no normal number in f32");
  if (llvm::any_of(params.zeroPoints, [&](int32_t z) {
        return z < element.getStorageTypeMin() ||
               z > element.getStorageTypeMax();
      }))
    return makeError("a zero point is outside the storage's range");
  return params;
}

static Expected<QDQ> readQDQ(Type quantized) {
  auto tensor = dyn_cast<RankedTensorType>(quantized);
  if (!tensor || tensor.getEncoding())
    return makeError("it is not on a plain tensor of known rank");
  auto element = cast<quant::QuantizedType>(tensor.getElementType());
  if (!element.getExpressedType().isF32())
    return makeError("its floats are not in f32");
  int64_t min = element.getStorageTypeMin(), max = element.getStorageTypeMax();
  if (!isa<IntegerType>(element.getStorageType()) ||
      element.getStorageTypeIntegralWidth() > 8 || max - min < 2)
    return makeError("its storage is not of 2 to 8 bits");
  Expected<BlockQParams> params = readParameters(element, tensor.getShape());
  if (!params)
    return params.takeError();
  return QDQ{
      std::move(*params),
      StorageAttr::get(tensor.getContext(),
                       element.isSigned() ? StorageKind::I8 : StorageKind::U8,
                       min, max)};
}

/// The signless integers that a tensor of a quantized type is stored in.
static RankedTensorType getStoredType(Type quantized) {
  auto element = cast<quant::QuantizedType>(getElementTypeOrSelf(quantized));
  return cast<RankedTensorType>(quantized).clone(IntegerType::get(
      quantized.getContext(), element.getStorageTypeIntegralWidth()));
}

namespace {
class QDQRaiser {
public:
  explicit QDQRaiser(MLIRContext *context) : rewriter(context) {}

  /// Returns whether `op` is a q/dq op, and has been replaced.
  bool raise(Operation *op);

private:
  Value toBytes(Value quantized, StorageAttr storage, Location loc);
  Value fromBytes(Value bytes, Type quantized, Location loc);

  IRRewriter rewriter;
  /// What each result of `fromBytes` was made from.
  DenseMap<Value, Value> bytesOf;
};
} // namespace

Value QDQRaiser::toBytes(Value quantized, StorageAttr storage, Location loc) {
  if (Value known = bytesOf.lookup(quantized))
    return known;
  RankedTensorType type = getStoredType(quantized.getType());
  auto source = quantized.getDefiningOp<quant::StorageCastOp>();
  Value stored =
      source && source.getInput().getType() == type
          ? source.getInput()
          : quant::StorageCastOp::create(rewriter, loc, type, quantized);
  RankedTensorType bytes = type.clone(rewriter.getI8Type());
  if (type == bytes)
    return stored;
  return storage.isSigned()
             ? rewriter.createOrFold<arith::ExtSIOp>(loc, bytes, stored)
             : rewriter.createOrFold<arith::ExtUIOp>(loc, bytes, stored);
}

Value QDQRaiser::fromBytes(Value bytes, Type quantized, Location loc) {
  Value stored = bytes;
  if (Type type = getStoredType(quantized); type != bytes.getType())
    stored = arith::TruncIOp::create(rewriter, loc, type, bytes);
  Value result = quant::StorageCastOp::create(rewriter, loc, quantized, stored);
  bytesOf[result] = bytes;
  return result;
}

bool QDQRaiser::raise(Operation *op) {
  Location loc = op->getLoc();
  rewriter.setInsertionPoint(op);
  if (std::optional<QDQ> qdq = matchLinalgQDQ(op)) {
    rewriter.replaceOp(op, qdq->build(rewriter, loc, op->getOperand(0)));
    return true;
  }
  if (!isa<quant::QuantizeCastOp, quant::DequantizeCastOp>(op))
    return false;

  bool quantizes = isa<quant::QuantizeCastOp>(op);
  Value input = op->getOperand(0);
  Type type = quantizes ? op->getResult(0).getType() : input.getType();
  Expected<QDQ> qdq = readQDQ(type);
  if (!qdq) {
    explainNotRaised(op, llvm::toString(qdq.takeError()));
    return false;
  }
  Value result = qdq->build(
      rewriter, loc, quantizes ? input : toBytes(input, qdq->storage, loc));
  if (quantizes) {
    result = fromBytes(result, type, loc);
    // A function that returns the integers needs no quantized type at all.
    for (Operation *user : op->getUsers())
      if (Value stored = result.getDefiningOp()->getOperand(0);
          isa<quant::StorageCastOp>(user) &&
          user->getResult(0).getType() == stored.getType())
        rewriter.replaceAllUsesWith(user->getResult(0), stored);
  }
  rewriter.replaceOp(op, result);
  return true;
}

bool qopt::raiseQDQ(Operation *root) {
  QDQRaiser raiser(root->getContext());
  bool found = false;
  root->walk([&](Operation *op) { found |= raiser.raise(op); });
  if (found)
    nn::eraseDeadOps(root);
  return found;
}
