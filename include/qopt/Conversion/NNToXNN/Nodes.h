//===- Nodes.h - The units that XNNPACK runs ------------------------------===//
//
// The partitioner and `--convert-nn-to-xnn` both find their work with the same
// patterns. A node is chosen by lowering it on the side and asking the xnn ops
// for their limits.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_NNTOXNN_NODES_H
#define QOPT_CONVERSION_NNTOXNN_NODES_H

#include "qopt/Dialect/QuantPattern/Transforms/MissingValues.h"

#include "mlir/IR/Block.h"
#include "mlir/IR/Operation.h"
#include "llvm/ADT/MapVector.h"

#include <bitset>

namespace mlir::qopt::xnn {

enum class Precision : uint8_t { Float, Static, Dynamic, WeightOnly, Half };

/// As the option `precisions` spells them. Indexed by `Precision`.
inline constexpr std::array<StringRef, 5> precisionNames{
    "fp32", "static", "dynamic", "weight-only", "fp16"};

struct NodeOptions {
  enum class Weights : uint8_t {
    /// A layer's weight is a constant, and goes into the delegate.
    Inside,
    /// But that of a float `linear` is an input.
    OutsideForLinear,
    /// A float weight is an input if it is no constant.
    AsTheyCome,
  };

  bool onlyGemms = false;
  /// Those that GEMM-like ops are taken in.
  std::bitset<precisionNames.size()> precisions{~0ull};
  Weights weights = Weights::Inside;
};

/// Ops that XNNPACK runs as one.
struct Node {
  explicit Node(Operation *root) : root(root) {}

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
  /// As the report shows it.
  StringRef getPrecisionName() const;

  /// A layer, or a `quantize` or `dequantize` that stands alone.
  Operation *root;
  /// The activation after `root`, if it is folded in.
  Operation *clamp = nullptr;
  /// The `quantize` of the result of a static layer.
  Operation *quantize = nullptr;
  Precision precision = Precision::Float;
  bool weightIsInput = false;
  /// How and why the node departs from the way the graph quantizes it.
  std::string remark;
};

struct NodeChoice {
  /// In the order of their roots.
  std::vector<Node> nodes;
  /// Why each other reported op, `quantize` or `dequantize` stays on the host.
  llvm::MapVector<Operation *, std::string> refusals;
  /// The ops that only nodes read, which each take in a copy.
  DenseSet<Operation *> absorbed;
};

/// Finds all that XNNPACK can run in `block`. Changes nothing.
NodeChoice chooseNodes(Block &block, const NodeOptions &options,
                       const quant_pattern::MissingValues &missing);

/// The precision that the report shows for a float layer with this weight.
StringRef getWeightOnlyName(Value weight);

} // namespace mlir::qopt::xnn

#endif // QOPT_CONVERSION_NNTOXNN_NODES_H
