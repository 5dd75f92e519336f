//===- NodeSet.h - The nodes of a block -----------------------------------===//

#ifndef QOPT_LIB_PARTITION_NODESET_H
#define QOPT_LIB_PARTITION_NODESET_H

#include "qopt/Conversion/NNToXNN/Nodes.h"

namespace mlir::qopt::xnn {

/// The nodes of a block, and the q/dq ops that they take in.
class NodeSet {
public:
  void add(const Node &node);

  /// Goes backwards through the q/dq ops of `block` that are in no node. It
  /// absorbs those that nothing needs as ops of their own, and gives the others
  /// to `visit`, which may add a node for one.
  void absorbQDQ(Block &block, function_ref<void(Operation *)> visit);

  /// Whether only nodes read `op`, which each take in a copy of it.
  bool isAbsorbed(Operation *op) const { return absorbed.contains(op); }

  /// In the order they were added.
  std::vector<Node> nodes;

private:
  DenseSet<Operation *> roots, members, absorbed;
  /// What the nodes read at run time.
  DenseSet<Value> inputs;
};

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_NODESET_H
