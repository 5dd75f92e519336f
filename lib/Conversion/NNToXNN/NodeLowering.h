//===- NodeLowering.h - Lower one node to xnn ops -------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H
#define QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H

#include "qopt/Conversion/NNToXNN/Nodes.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

/// Gives the xnn value, of the given type, for an input of a node.
using InputLookup = function_ref<Value(Value, RankedTensorType)>;

/// Emits the xnn ops of `node`, and returns what stands for its result.
llvm::Expected<Value> lowerNode(OpBuilder &builder, const Node &node,
                                InputLookup lookUpInput);

/// Fails with the reason if `node` does not lower to ops within XNNPACK's
/// limits. It reads no weights, and takes unbound observers to be harmless.
llvm::Error tryLowering(const Node &node);

/// What a layer's xnn ops are made from, with the types that XNNPACK sees. The
/// inputs are still in PyTorch's layout; the filter has its channels last.
struct NodeOperands {
  SmallVector<Value, 2> inputs;
  Value filter, bias;
  Type resultElementType;
  /// The range that the result is clamped to. Each may be null.
  FloatAttr min, max;
};

/// Emits the xnn ops for the root of a node.
llvm::Expected<Value> emitOps(OpBuilder &builder, Operation *root,
                              const NodeOperands &operands);

/// The permutation that moves dimension 1 to the end, for inputs and filters.
SmallVector<int64_t> getChannelsLastOrder(int64_t rank);

/// Whether `emitOps` applies a clamp that follows `root`.
bool canFoldClamp(Operation *root);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H
