//===- MissingValues.cpp - NaN that a model deals with --------------------===//

#include "qopt/Dialect/QuantPattern/Analysis/MissingValues.h"

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/QuantPattern/Analysis/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// A conversion to booleans compares with zero.
static bool isTest(Operation *op) {
  auto convert = dyn_cast<nn::ConvertOp>(op);
  return convert && convert.getBoolean();
}

/// Whether NaN in an operand of `op` may leave no trace in its result.
static bool mayHideNaN(Operation *op) {
  return nn::has<nn::HidesNaN>(op) ||
         isa<arith::CmpFOp, arith::MaxNumFOp, arith::MinNumFOp,
             arith::SelectOp>(op) ||
         isTest(op) || nn::getNaNAs(op) ||
         !nn::getOperandsThatSkipNaN(op).empty();
}

void MissingValues::analyze(Operation *function) {
  SetVector<Operation *> pending;
  function->walk([&](Operation *op) {
    if (mayHideNaN(op))
      pending.insert(op);
  });
  if (pending.empty())
    return;

  Extents extents(function);
  // Each op here may get such a value, or make one.
  for (size_t next = 0; next != pending.size();) {
    Operation *op = pending[next++];
    if (isa<nn::WeightedOpInterface>(op) || nn::has<nn::Contraction>(op))
      continue;
    for (OpOperand &use : op->getOpOperands()) {
      Value value = use.get();
      if (auto argument = dyn_cast<BlockArgument>(value))
        if (auto host =
                dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp()))
          value = host.getMatchingOpOperand(argument)->get();
      Extent extent = extents.get(value);
      if (extent < Extent::Infinite)
        continue;
      carriers.insert(op);
      if (extent == Extent::NaN && isa<nn::LayerOpInterface>(op) &&
          getValidRange(use, /*isDelegated=*/true))
        hostOps.insert(op);
      if (Operation *producer = lookIntoGroup(value).getDefiningOp())
        pending.insert(producer);
    }
  }
}

MissingValues::MissingValues(Operation *root) {
  root->walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    analyze(function);
    return WalkResult::skip();
  });
}
