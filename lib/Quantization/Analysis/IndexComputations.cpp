//===- IndexComputations.cpp - Floats that become indices -----------------===//

#include "IndexComputations.h"

#include "LinalgBodies.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Quantization/LayerWeights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;

static bool isArithmetic(Operation *op) {
  return !isa<nn::LayerOpInterface>(op) ||
         nn::has<nn::DataMovement, nn::IndexArithmetic>(op);
}

SmallVector<Value> quant_pattern::findIndexComputations(ModuleOp module) {
  SetVector<Value> found;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (isa<FloatType>(getElementTypeOrSelf(value)))
        found.insert(getUnrounded(value));
  };
  // Narrower integers are data, such as pixels.
  module.walk([&](Operation *op) {
    if (isa<arith::FPToSIOp, arith::FPToUIOp, nn::ConvertOp>(op) &&
        getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() >= 32)
      add(op->getOperands());
  });
  for (size_t next = 0; next != found.size();) {
    Value value = found[next++];
    if (Value source = crossLinalgBody(value))
      add(source);
    else if (Operation *op = value.getDefiningOp(); op && isArithmetic(op))
      add(op->getOperands());
  }
  return found.takeVector();
}
