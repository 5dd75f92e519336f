//===- Nodes.h - The units that XNNPACK runs ------------------------------===//
//
// The partitioner and `--convert-nn-to-xnn` both find their work here. A node
// is chosen by lowering it on the side and asking the xnn ops for their limits.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_NNTOXNN_NODES_H
#define QOPT_CONVERSION_NNTOXNN_NODES_H

#include "mlir/IR/Block.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::xnn {

/// Ops that XNNPACK runs as one.
struct Node {
  /// A layer, or a `quantize` or `dequantize` that stands alone.
  Operation *root = nullptr;
  /// The activation after `root`, if it is folded in.
  Operation *clamp = nullptr;
  /// The `quantize` of the result, if a layer runs in int8. Such a node also
  /// takes in a copy of the `dequantize` of each operand.
  Operation *quantize = nullptr;
  /// Why a layer that the graph quantizes runs in float.
  std::string whyFloat;

  bool runsInInt8() const { return quantize != nullptr; }

  /// The ops that the node replaces, in the order they run.
  SmallVector<Operation *, 3> getOps() const;
  Value getResult() const { return getOps().back()->getResult(0); }

  /// The operands of `root` that are data and not parameters.
  OperandRange getDataOperands() const;
  /// What the node reads for one of those: in int8, the quantized value.
  Value getSource(Value dataOperand) const;
  /// The sources that are not constants.
  SmallVector<Value, 2> getInputs() const;
};

struct NodeChoice {
  /// In the order of their roots.
  std::vector<Node> nodes;
  /// Why XNNPACK cannot run a layer, a `quantize` or a `dequantize`.
  llvm::MapVector<Operation *, std::string> refusals;
  /// The `dequantize` ops that only nodes in int8 read.
  DenseSet<Operation *> absorbed;
};

/// Finds all that XNNPACK can run in `block`. Changes nothing.
NodeChoice chooseNodes(Block &block);

} // namespace mlir::qopt::xnn

#endif // QOPT_CONVERSION_NNTOXNN_NODES_H
