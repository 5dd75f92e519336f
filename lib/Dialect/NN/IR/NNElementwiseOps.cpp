//===- NNElementwiseOps.cpp - Elementwise ops -----------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include <cfloat>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

std::pair<float, float> ReluOp::getBounds() {
  bool isFinite = (*this)->hasAttr(NNDialect::FiniteAttrHelper::getNameStr());
  return {0.0f, isFinite ? FLT_MAX : INFINITY};
}

std::pair<float, float> HardtanhOp::getBounds() {
  return {getMin().convertToFloat(), getMax().convertToFloat()};
}

LogicalResult HardtanhOp::verify() {
  auto [min, max] = getBounds();
  if (min <= max)
    return success();
  return emitOpError() << "min must not exceed max, but they are " << min
                       << " and " << max;
}

std::optional<float> nn::getNaNAs(Operation *op) {
  auto number =
      op->getAttrOfType<FloatAttr>(NNDialect::NanAsAttrHelper::getNameStr());
  return number ? std::optional(number.getValue().convertToFloat())
                : std::nullopt;
}

ArrayRef<int64_t> nn::getOperandsThatSkipNaN(Operation *op) {
  auto list = op->getAttrOfType<DenseI64ArrayAttr>(
      NNDialect::SkipsNanAttrHelper::getNameStr());
  return list ? list.asArrayRef() : ArrayRef<int64_t>();
}

bool nn::isFiniteClamp(Operation *op) {
  return isa_and_present<HardtanhOp>(op) && getOrigin(op) &&
         !getOrigin(op).getCall() &&
         getLayerName(op).split('@').first == finiteClampName;
}
