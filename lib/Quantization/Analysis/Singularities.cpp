//===- Singularities.cpp - Operands that must not round to zero -----------===//

#include "Singularities.h"

#include "LinalgBodies.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Quantization/LayerWeights.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::qopt;

/// `op` is an op on tensors, or a scalar op in the body of a linalg op.
static Value getSingularOperand(Operation *op) {
  if (auto singular = dyn_cast<nn::SingularityOpInterface>(op))
    return singular.getSingularOperand();
  if (isa<arith::DivFOp, arith::RemFOp>(op))
    return op->getOperand(1);
  if (isa<math::Log10Op, math::Log2Op, math::LogOp, math::PowFOp,
          math::RsqrtOp>(op))
    return op->getOperand(0);
  return nullptr;
}

/// The operand whose zeros are those of `value`, if its op preserves zeros. It
/// follows values into and out of the bodies of linalg ops.
static Value getSourceOfZeros(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<linalg::GenericOp>(op))
    return quant_pattern::crossLinalgBody(value);
  bool preservesZeros =
      nn::has<nn::PreservesZeros>(op) || isa<math::AbsFOp, math::SqrtOp>(op) ||
      (nn::has<nn::DataMovement>(op) && op->getNumOperands() == 1);
  return preservesZeros ? op->getOperand(0) : nullptr;
}

SmallVector<Value> quant_pattern::findSingularOperands(Operation *op) {
  // The limit keeps a long chain with many readers from taking quadratic time.
  constexpr size_t maxLength = 32;
  SmallVector<Value> chain;
  for (Value value = getSingularOperand(op); value && chain.size() < maxLength;
       value = getSourceOfZeros(chain.back()))
    chain.push_back(getUnrounded(value));
  return chain;
}
