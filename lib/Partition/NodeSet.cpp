//===- NodeSet.cpp - The nodes of a block ---------------------------------===//

#include "NodeSet.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

void NodeSet::add(const Node &node) {
  nodes.push_back(node);
  roots.insert(node.root);
  members.insert_range(node.getOps());
  inputs.insert_range(node.getInputs());
}

void NodeSet::absorbQDQ(Block &block, function_ref<void(Operation *)> visit) {
  auto takesCopy = [&](Operation *user) {
    return roots.contains(user) || absorbed.contains(user);
  };
  // In this order, the users of each op are settled before it is.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isa<QuantizeOp, DequantizeOp, ChooseQParamsOp>(op) ||
        members.contains(&op) || isConstantData(op.getResult(0)))
      continue;
    if (!inputs.contains(op.getResult(0)) &&
        llvm::all_of(op.getUsers(), takesCopy))
      absorbed.insert(&op);
    else
      visit(&op);
  }
}
