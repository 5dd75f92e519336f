//===- NNElementwiseOps.cpp - Elementwise ops -----------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include <limits>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

std::pair<float, float> ReluOp::getBounds() {
  return {0.0f, std::numeric_limits<float>::infinity()};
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
