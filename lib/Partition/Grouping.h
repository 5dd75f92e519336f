//===- Grouping.h - Merge nodes into delegates ----------------------------===//

#ifndef QOPT_LIB_PARTITION_GROUPING_H
#define QOPT_LIB_PARTITION_GROUPING_H

#include "NodeSet.h"

namespace mlir::qopt::xnn {

/// The nodes of one delegate, in the order they run.
using Group = SmallVector<const Node *>;

/// Merges neighbouring nodes into groups that are large and form no cycle with
/// each other or with the ops that stay in `block`, in near-linear time.
std::vector<Group> groupNodes(Block &block, const NodeSet &all,
                              bool joinsSiblings);

/// What must run before each op of a block.
class Dependencies {
public:
  explicit Dependencies(Block &block);

  /// The ops of the block whose results `op` or its regions use, and, if it has
  /// side effects, the last op before it that has some. Also those that set its
  /// sizes.
  SmallVector<Operation *> get(Operation *op) const;

private:
  DenseMap<Operation *, Operation *> previousEffect;
  /// The last op before each that sets a symbol in its sizes, or holds one
  /// that does.
  DenseMap<Operation *, Operation *> setters;
};

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_GROUPING_H
