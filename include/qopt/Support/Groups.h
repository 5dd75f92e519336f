//===- Groups.h - Ops that hold a group of other ops ----------------------===//

#ifndef QOPT_SUPPORT_GROUPS_H
#define QOPT_SUPPORT_GROUPS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt {

/// The op records that the ops in its one block belong together. They run once,
/// in its place, and the last one gives its results.
template <typename ConcreteType>
class OpGroup : public OpTrait::TraitBase<ConcreteType, OpGroup> {
public:
  static LogicalResult verifyRegionTrait(Operation *op);
};

LogicalResult verifyGroup(Operation *group);

template <typename ConcreteType>
LogicalResult OpGroup<ConcreteType>::verifyRegionTrait(Operation *op) {
  return verifyGroup(op);
}

/// Moves `ops` into `group`, which is new and stands after them. Only the last
/// of them may have users outside the list. Leaves the rewriter where the
/// terminator goes.
void moveIntoGroup(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                   Operation *group);

/// Wraps `ops` in a new `GroupOp`, at the place of the last one.
template <typename GroupOp, typename YieldOp, typename... Args>
GroupOp createGroup(RewriterBase &rewriter, ArrayRef<Operation *> ops,
                    Args &&...args) {
  Operation *last = ops.back();
  rewriter.setInsertionPointAfter(last);
  auto group = GroupOp::create(rewriter, last->getLoc(), last->getResultTypes(),
                               std::forward<Args>(args)...);
  moveIntoGroup(rewriter, ops, group);
  YieldOp::create(rewriter, last->getLoc(), last->getResults());
  return group;
}

/// The ops of `group`, in the order they run.
SmallVector<Operation *> getMembers(Operation *group);

/// Replaces `group` by its members.
void inlineGroup(RewriterBase &rewriter, Operation *group);

/// For a result of a group, that of its last member; else `value` itself.
Value lookIntoGroup(Value value);

/// The group that `op` is a member of, or else `op`.
Operation *getGroupOrSelf(Operation *op);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_GROUPS_H
