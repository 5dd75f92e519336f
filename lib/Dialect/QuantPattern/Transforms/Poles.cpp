//===- Poles.cpp - Operands that must not be rounded to zero --------------===//

#include "Poles.h"

#include "HostBodies.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/Transforms/LayerWeights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::qopt;

/// `op` is a layer, or a scalar op in the body of a host op.
static Value getPole(Operation *op) {
  if (isa<nn::DivOp, arith::DivFOp, arith::RemFOp>(op))
    return op->getOperand(1);
  if (isa<nn::RsqrtOp, math::Log10Op, math::Log2Op, math::LogOp, math::PowFOp,
          math::RsqrtOp>(op))
    return op->getOperand(0);
  return nullptr;
}

/// What `value` has its zeros from, into and out of the bodies of host ops.
static Value getSourceOfZeros(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<linalg::GenericOp>(op))
    return quant_pattern::crossHostBody(value);
  bool keepsZeros =
      isa<nn::AbsOp, nn::NegOp, math::AbsFOp, math::SqrtOp>(op) ||
      (op->hasTrait<nn::DataMovement>() && op->getNumOperands() == 1);
  return keepsZeros ? op->getOperand(0) : nullptr;
}

SmallVector<Value> quant_pattern::findPoles(Operation *op) {
  // The limit keeps a long chain with many readers from taking quadratic time.
  constexpr size_t maxLength = 32;
  SmallVector<Value> poles;
  for (Value value = getPole(op); value && poles.size() < maxLength;
       value = getSourceOfZeros(poles.back()))
    poles.push_back(getUnrounded(value));
  return poles;
}
