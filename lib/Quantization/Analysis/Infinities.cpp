//===- Infinities.cpp - Values that hold infinity on purpose --------------===//

#include "Infinities.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

bool quant_pattern::isInfiniteConstant(Value value) {
  if (FloatAttr number; matchPattern(value, m_Constant(&number)))
    return !number.getValue().isFinite();
  ElementsAttr constant = matchConstant(value);
  Interval range;
  return constant && constant.getElementType().isF32() &&
         llvm::errorToBool(includeBlockRanges(constant, {}, range));
}

bool Infinities::reachResult(Operation &op) {
  auto reachAny = [&](ValueRange values) {
    return llvm::any_of(values, [&](Value value) { return reach(value); });
  };
  if (auto pad = dyn_cast<nn::PadOp>(op); pad && !pad.getValue().isFinite())
    return true;
  if (isa<FusedOp>(op))
    return reachAny(op.getRegion(0).front().back().getOperands());
  if (nn::has<nn::DataMovement, nn::PassesInfinity>(&op) ||
      isa<arith::SelectOp>(op))
    return reachAny(op.getOperands());
  // A reduction may well start from infinity.
  auto host = dyn_cast<linalg::LinalgOp>(op);
  return host && host.getNumReductionLoops() == 0 &&
         reachAny(host.getBlock()->back().getOperands());
}

bool Infinities::reach(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto host = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    return host && reach(host.getMatchingOpOperand(argument)->get());
  }
  Operation *producer = value.getDefiningOp();
  if (visited.insert(producer->getBlock()).second)
    for (Operation &op : *producer->getBlock())
      if (reachResult(op))
        reached.insert(&op);
  return reached.contains(producer) || isInfiniteConstant(value);
}
