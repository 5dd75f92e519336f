//===- Dependences.cpp - What each value is computed from -----------------===//

#include "Dependences.h"
#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// The ops before it in its block are known already.
Dependence Dependences::find(Operation &op) {
  if (!isMemoryEffectFree(&op))
    return Dependence::Data;
  // An op such as `nn.iota` takes its dynamic sizes from its type.
  bool isStatic = llvm::all_of(op.getResultTypes(), [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return !shaped || shaped.hasStaticShape();
  });
  Dependence found = isStatic ? Dependence::Constants : Dependence::Sizes;
  op.walk([&](Operation *inner) {
    if (isa<nn::SizeOp, tensor::DimOp>(inner)) {
      found = std::max(found, Dependence::Sizes);
      return;
    }
    for (Value operand : inner->getOperands())
      if (!op.isAncestor(operand.getParentBlock()->getParentOp()))
        found = std::max(found, get(operand));
  });
  return found;
}

Dependence Dependences::get(Value value) {
  Operation *producer = value.getDefiningOp();
  if (!producer)
    return Dependence::Data;
  if (visited.insert(producer->getBlock()).second) {
    for (Operation &op : *producer->getBlock()) {
      Dependence found = find(op);
      known[&op] = found;
    }
  }
  return known.lookup_or(producer, Dependence::Data);
}
