//===- Coordinates.cpp - Floats that become indices -----------------------===//

#include "Coordinates.h"

#include "HostBodies.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/Transforms/LayerWeights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qopt;

static bool isArithmetic(Operation *op) {
  return !isa<nn::LayerOpInterface>(op) || op->hasTrait<nn::DataMovement>() ||
         isa<nn::AbsOp, nn::AddOp, nn::DivOp, nn::HardtanhOp, nn::MatmulOp,
             nn::MaximumOp, nn::MinimumOp, nn::MulOp, nn::NegOp,
             nn::ResizeBilinearOp, nn::SubOp, nn::SumOp>(op);
}

SmallVector<Value> quant_pattern::findCoordinates(ModuleOp module) {
  SetVector<Value> found;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (isa<FloatType>(getElementTypeOrSelf(value)))
        found.insert(getUnrounded(value));
  };
  // Narrower integers are data, such as pixels.
  module.walk([&](Operation *op) {
    if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) &&
        getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() >= 32)
      add(op->getOperands());
  });
  for (size_t next = 0; next != found.size();) {
    Value value = found[next++];
    if (Value source = crossHostBody(value))
      add(source);
    else if (Operation *op = value.getDefiningOp(); op && isArithmetic(op))
      add(op->getOperands());
  }
  return found.takeVector();
}
