//===- Nodes.cpp - The units that XNNPACK runs ----------------------------===//

#include "qopt/Conversion/NNToXNN/Nodes.h"
#include "NodePatterns.h"
#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

SmallVector<Operation *, 3> Node::getOps() const {
  SmallVector<Operation *, 3> ops{root, clamp, quantize};
  llvm::erase(ops, nullptr);
  return ops;
}

SmallVector<Value, 2> Node::getDataOperands() const {
  if (!isa<nn::LayerOpInterface>(root))
    return {root->getOperand(0)};
  return llvm::map_to_vector<2>(nn::getDataUses(root),
                                [](OpOperand &use) { return use.get(); });
}

Value Node::getSource(Value dataOperand) const {
  auto dequantize = dataOperand.getDefiningOp<DequantizeOp>();
  if (precision == Precision::Static)
    return dequantize.getInput();
  return precision == Precision::Dynamic ? getDynamicSource(dequantize)
                                         : dataOperand;
}

SmallVector<Value, 2> Node::getInputs() const {
  SmallVector<Value, 2> inputs;
  for (Value operand : getDataOperands())
    if (Value source = getSource(operand); !isConstantData(source))
      inputs.push_back(source);
  if (weightIsInput) {
    auto layer = cast<nn::WeightedOpInterface>(root);
    inputs.push_back(layer.getWeight());
    if (layer.getBias() && !isConstantData(layer.getBias()))
      inputs.push_back(layer.getBias());
  }
  return inputs;
}

StringRef xnn::getWeightOnlyName(Value weight) {
  auto dequantize = weight.getDefiningOp<DequantizeOp>();
  if (!dequantize || !isConstantData(weight))
    return nn::floatPrecision;
  StorageAttr storage = dequantize.getStorage();
  return storage.isFloat()                          ? "fp16-dynamic"
         : storage.getMax() - storage.getMin() < 16 ? "int4-weight-only"
                                                    : "int8-weight-only";
}

StringRef Node::getPrecisionName() const {
  if (precision == Precision::Float)
    return nn::floatPrecision;
  if (precision == Precision::Static)
    return "int8-static";
  Value weight = cast<nn::WeightedOpInterface>(root).getWeight();
  if (precision != Precision::Dynamic)
    return getWeightOnlyName(weight);
  return weight.getDefiningOp<DequantizeOp>().getStorage().fitsFourBits()
             ? "int4-dynamic"
             : "int8-dynamic";
}

NodeChoice xnn::chooseNodes(Block &block, const NodeOptions &options,
                            const MissingValues &missing) {
  NodeChoice choice;
  if (llvm::none_of(block, [](Operation &op) { return nn::isReported(&op); }))
    return choice;
  NodePatterns patterns(block.front().getContext(), options);
  DenseMap<Operation *, Node> byRoot;
  DenseSet<Operation *> taken;
  auto match = [&](Operation *root) {
    if (missing.needsHost(root)) {
      choice.refusals[root] = "XNNPACK would lose NaN, which the model handles";
      return;
    }
    llvm::Expected<Node> node = patterns.getPatternFor(root).matchNode(root);
    if (!node) {
      choice.refusals[root] = llvm::toString(node.takeError());
      return;
    }
    if (node->precision != Precision::Static && missing.needsHost(node->clamp))
      node->clamp = nullptr;
    taken.insert_range(node->getOps());
    byRoot.try_emplace(root, std::move(*node));
  };
  for (Operation &op : block)
    if (nn::isReported(&op) && !taken.contains(&op))
      match(&op);

  // Going backwards, the users of each cast are settled before it is. A user
  // that has the cast's result as its source needs it to run.
  DenseSet<Value> sources;
  for (const Node &node : llvm::make_second_range(byRoot))
    sources.insert_range(node.getInputs());
  auto takesCopy = [&](Operation *user) {
    return byRoot.contains(user) || choice.absorbed.contains(user);
  };
  for (Operation &op : llvm::reverse(block)) {
    if (!isa<QuantizeOp, DequantizeOp, ChooseQParamsOp>(op) ||
        taken.contains(&op) || isConstantData(op.getResult(0)))
      continue;
    if (!sources.contains(op.getResult(0)) &&
        llvm::all_of(op.getUsers(), takesCopy)) {
      choice.absorbed.insert(&op);
      continue;
    }
    match(&op);
    if (auto found = byRoot.find(&op); found != byRoot.end())
      sources.insert_range(found->second.getInputs());
  }
  for (Operation &op : block)
    if (auto found = byRoot.find(&op); found != byRoot.end())
      choice.nodes.push_back(found->second);
  return choice;
}
