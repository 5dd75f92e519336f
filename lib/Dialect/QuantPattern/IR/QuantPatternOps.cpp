//===- QuantPatternOps.cpp - Verifiers of quant_pattern -------------------===//

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

#define GET_OP_CLASSES
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.cpp.inc"

static LogicalResult verifyGranularity(Operation *op, Value input,
                                       Value scale) {
  ArrayRef<int64_t> shape = getShape(input), blocks = getShape(scale);
  auto divides = [](int64_t count, int64_t size) {
    return count == 1 || count == size ||
           (count > 0 && size > 0 && size % count == 0);
  };
  if (blocks.empty() || llvm::all_of_zip(blocks, shape, divides))
    return success();
  return op->emitOpError() << "scale must have rank 0 or split the shape "
                           << formatShape(shape)
                           << " into equal blocks, but has shape "
                           << formatShape(blocks);
}

template <typename QDQOp>
static LogicalResult verifyQDQ(QDQOp op, RankedTensorType stored) {
  Type element = op.getStorage().getElementType();
  if (stored.getElementType() != element)
    return op.emitOpError() << "this storage needs a tensor of " << element;
  return verifyGranularity(op, op.getInput(), op.getScale());
}

LogicalResult QuantizeOp::verify() { return verifyQDQ(*this, getType()); }

LogicalResult DequantizeOp::verify() {
  return verifyQDQ(*this, getInput().getType());
}

StringRef quant_pattern::checkObserverArguments(ObserverMethod method,
                                                ArrayRef<float> given) {
  auto require = [](bool holds, StringRef what) { return holds ? "" : what; };
  switch (method) {
  case ObserverMethod::MovingAverage:
    return require(given.size() == 1 && given[0] > 0 && given[0] <= 1,
                   "one number above 0 and up to 1");
  case ObserverMethod::Percentile:
    return require(given.size() == 1 && given[0] > 50 && given[0] <= 100,
                   "one number above 50 and up to 100");
  case ObserverMethod::Fixed:
    return require(given.size() == 2 && given[0] <= 0 && given[1] >= 0 &&
                       std::isfinite(given[0]) && std::isfinite(given[1]),
                   "a finite range that includes 0");
  default:
    return require(given.empty(), "no arguments");
  }
}

LogicalResult ObserverOp::verify() {
  StringRef wanted = checkObserverArguments(getMethod(), getArguments());
  if (wanted.empty())
    return success();
  return emitOpError() << stringifyEnum(getMethod()) << " takes " << wanted;
}

LogicalResult ChooseQParamsOp::verify() {
  if (getStorage().isFloat())
    return emitOpError("needs integer storage");
  return verifyGranularity(*this, getInput(), getScale());
}

LogicalResult QParamsOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto observer =
      symbols.lookupNearestSymbolFrom<ObserverOp>(*this, getObserverAttr());
  if (!observer)
    return emitOpError() << getObserverAttr() << " is no observer";
  for (Operation *user : getScale().getUsers()) {
    auto quantize = dyn_cast<QuantizeOp>(user);
    if (quantize && quantize.getStorage() != observer.getStorage())
      return quantize.emitOpError()
                 .append("must have the storage of its observer, ",
                         observer.getStorage())
                 .attachNote(observer.getLoc())
             << "the observer is here";
  }
  return success();
}

LogicalResult ObserveOp::verify() {
  return verifyChannelAxis(*this, getInput().getType(), getAxis());
}

LogicalResult SummaryOp::verify() {
  if (getRange().size() != 2 || getChannels().size() % 4 != 0)
    return emitOpError("needs 2 numbers for the range, and 4 for each channel");
  return success();
}

Value quant_pattern::getUnrounded(Value value) {
  while (auto dequantize = value.getDefiningOp<DequantizeOp>()) {
    auto quantize = dequantize.getInput().getDefiningOp<QuantizeOp>();
    if (!quantize)
      break;
    value = quantize.getInput();
  }
  return value;
}

bool quant_pattern::isKeptInFloat(Operation *op) {
  return op->hasAttr(QuantPatternDialect::KeepFloatAttrHelper::getNameStr());
}

bool quant_pattern::isMeantToGiveFloats(Operation *op) {
  return op->hasAttr(QuantPatternDialect::FloatResultAttrHelper::getNameStr());
}

StringRef quant_pattern::getValueName(QuantizeOp op) {
  if (auto params = op.getScale().getDefiningOp<QParamsOp>())
    return params.getValueName();
  auto choose = op.getScale().getDefiningOp<ChooseQParamsOp>();
  return choose ? choose.getKey().value_or("") : "";
}
