//===- Nodes.h - The units that XNNPACK runs ------------------------------===//

#ifndef QOPT_CONVERSION_NNTOXNN_NODES_H
#define QOPT_CONVERSION_NNTOXNN_NODES_H

#include "qopt/Dialect/XNN/IR/XNNOps.h"

namespace mlir::qopt::xnn {

/// Ops that XNNPACK runs as one: the contents of an `xnn.match`.
struct Node {
  explicit Node(Operation *root) : root(root) {}
  explicit Node(MatchOp match);

  /// Whether the ops are what `precision` says. A match that was written by
  /// hand may not be.
  bool isWellFormed() const;

  /// The ops that the node replaces, in the order they run.
  SmallVector<Operation *, 3> getOps() const;
  Value getResult() const { return getOps().back()->getResult(0); }
  /// The operands of `root` that are data and not parameters.
  SmallVector<Value, 2> getDataOperands() const;
  /// What the node reads for one of those. It takes in a copy of the ops
  /// between the two: a `dequantize`, or the whole of a dynamic chain.
  Value getSource(Value dataOperand) const;
  /// What the node reads at run time.
  SmallVector<Value, 2> getInputs() const;
  /// Whether it is a dynamic conv that runs as a linear on each pixel.
  bool isPerPixel() const;
  /// As the report shows it.
  StringRef getPrecisionName() const;

  /// A layer, or a `quantize` or `dequantize` that stands alone.
  Operation *root;
  /// The activation after `root`, if it is folded in.
  Operation *clamp = nullptr;
  /// The `quantize` of the result of a static layer. One with a weight may lack
  /// it.
  Operation *quantize = nullptr;
  Precision precision = Precision::Float;
  bool weightIsInput = false;
  /// How and why the node departs from the way the graph quantizes it.
  std::string remark;
};

/// Inlines the matches of `block`, and returns them in the order they run.
/// Fails if one is not well formed.
FailureOr<std::vector<Node>> inlineMatches(Block &block);

/// Fails with the reason if `node` does not lower to ops within XNNPACK's
/// limits. It reads no weights, and takes unbound observers to be harmless.
llvm::Error tryLowering(const Node &node);

/// The precision that the report shows for a float layer with this weight.
StringRef getWeightOnlyName(Value weight);

} // namespace mlir::qopt::xnn

#endif // QOPT_CONVERSION_NNTOXNN_NODES_H
