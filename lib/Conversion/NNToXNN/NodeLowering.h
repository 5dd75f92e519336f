//===- NodeLowering.h - Lower one node to xnn ops -------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H
#define QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H

#include "qopt/Conversion/NNToXNN/Nodes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

/// Gives the xnn value, of the given type, for an input of a node.
using InputLookup = function_ref<Value(Value, RankedTensorType)>;

/// Emits the xnn ops of `node`, and returns what stands for its result.
llvm::Expected<Value> lowerNode(OpBuilder &builder, const Node &node,
                                InputLookup lookUpInput);

/// What a layer's xnn ops are made from, with the types that XNNPACK sees. The
/// inputs are still in PyTorch's layout; the filter has its channels last.
struct NodeOperands {
  SmallVector<Value, 2> inputs;
  Value filter, bias;
  bool isDynamic = false, isPerPixel = false;
  Type resultElementType;
  /// The range that the result is clamped to. Each may be null.
  FloatAttr min, max;
  /// The scales only stand in for those that observers will choose.
  bool hasUnboundScales = false;
};

/// Resolves the operands of a node. In a trial, zeros stand in for weights.
class NodeLowering {
public:
  NodeLowering(OpBuilder &builder, const Node &node, InputLookup lookUpInput,
               bool isTrial)
      : builder(builder), node(node), lookUpInput(lookUpInput),
        isTrial(isTrial) {}

  llvm::Expected<Value> run();

private:
  /// The parameters and the storage of a `quantize` or a `dequantize`.
  struct Encoding {
    quant_pattern::BlockQParams params;
    quant_pattern::StorageAttr storage;
  };

  llvm::Expected<Encoding> getEncoding(Operation *qdq);
  llvm::Expected<Type> getActivationType(Operation *qdq);
  llvm::Expected<Type> getInputElementType(Value operand);
  llvm::Expected<ElementsAttr> readConstant(Value value);
  Value createConstant(ElementsAttr data, Type elementType);
  llvm::Error lowerInputs();
  llvm::Error lowerBounds();

  // WeightLowering.cpp
  llvm::Expected<Type> getFilterElementType(nn::WeightedOpInterface layer);
  llvm::Error lowerFilter(nn::WeightedOpInterface layer);
  llvm::Error lowerBias(nn::WeightedOpInterface layer);

  OpBuilder &builder;
  const Node &node;
  InputLookup lookUpInput;
  bool isTrial;
  NodeOperands operands;
};

/// Emits the xnn ops for the root of a node.
llvm::Expected<Value> emitOps(OpBuilder &builder, Operation *root,
                              const NodeOperands &operands);

/// The same for an activation. It fails for any other op.
llvm::Expected<Value> emitActivation(ImplicitLocOpBuilder &b, Operation *root,
                                     const NodeOperands &operands);

/// Joins any number of tensors to one of `type`.
Value concatenate(ImplicitLocOpBuilder &b, ArrayRef<Value> inputs,
                  RankedTensorType type, int64_t axis);

/// From the N x D x H x W x C input of `conv`, the images that a conv in two
/// dimensions takes. In each group, the taps of the depth precede the channels.
Value stackPlanes(ImplicitLocOpBuilder &b, Value volumes, nn::ConvOp conv);

/// The permutation that moves dimension 1 to the end, for inputs and filters.
SmallVector<int64_t> getChannelsLastOrder(int64_t rank);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_CONVERSION_NNTOXNN_NODELOWERING_H
