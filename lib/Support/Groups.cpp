//===- Groups.cpp - Ops that hold a group of other ops --------------------===//

#include "qopt/Support/Groups.h"

using namespace mlir;
using namespace mlir::qopt;

LogicalResult qopt::verifyGroup(Operation *group) {
  Block &body = group->getRegion(0).front();
  Operation *last = body.back().getPrevNode();
  if (!last || last->getNumResults() == 0 ||
      !llvm::equal(last->getResults(), body.back().getOperands()) ||
      !llvm::equal(last->getResultTypes(), group->getResultTypes()))
    return group->emitOpError("must yield the results of its last op");
  return success();
}

void qopt::moveIntoGroup(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                         Operation *group) {
  rewriter.replaceAllUsesWith(ops.back()->getResults(), group->getResults());
  Block *body = rewriter.createBlock(&group->getRegion(0));
  for (Operation *op : ops)
    rewriter.moveOpBefore(op, body, body->end());
}

SmallVector<Operation *> qopt::getMembers(Operation *group) {
  return llvm::to_vector_of<Operation *>(llvm::make_pointer_range(
      group->getRegion(0).front().without_terminator()));
}

void qopt::inlineGroup(RewriterBase &rewriter, Operation *group) {
  Block &body = group->getRegion(0).front();
  SmallVector<Value> results(body.back().getOperands());
  rewriter.eraseOp(&body.back());
  rewriter.inlineBlockBefore(&body, group);
  rewriter.replaceOp(group, results);
}

Value qopt::lookIntoGroup(Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result || !result.getOwner()->hasTrait<OpGroup>())
    return value;
  return result.getOwner()->getRegion(0).front().back().getOperand(
      result.getResultNumber());
}

Operation *qopt::getGroupOrSelf(Operation *op) {
  Operation *parent = op->getParentOp();
  return parent && parent->hasTrait<OpGroup>() ? parent : op;
}
