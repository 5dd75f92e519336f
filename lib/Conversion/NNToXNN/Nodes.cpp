//===- Nodes.cpp - The units that XNNPACK runs ----------------------------===//

#include "qopt/Conversion/NNToXNN/Nodes.h"

#include "NodeLowering.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Error.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

SmallVector<Operation *, 3> Node::getOps() const {
  SmallVector<Operation *, 3> ops{root, clamp, quantize};
  llvm::erase(ops, nullptr);
  return ops;
}

OperandRange Node::getDataOperands() const {
  if (auto layer = dyn_cast<nn::LayerOpInterface>(root))
    return layer.getDataOperands();
  return root->getOperands().take_front();
}

Value Node::getSource(Value dataOperand) const {
  return runsInInt8() ? dataOperand.getDefiningOp<DequantizeOp>().getInput()
                      : dataOperand;
}

SmallVector<Value, 2> Node::getInputs() const {
  SmallVector<Value, 2> inputs;
  for (Value operand : getDataOperands())
    if (Value source = getSource(operand); !isConstantData(source))
      inputs.push_back(source);
  return inputs;
}

static bool isDequantized(Value value) {
  return value.getDefiningOp<DequantizeOp>() != nullptr;
}

/// Prefers int8 to float, and a folded clamp to one that stands alone.
static llvm::Expected<Node> chooseForm(nn::LayerOpInterface layer) {
  Node node{layer, nullptr, nullptr, ""};
  if (canFoldClamp(layer))
    node.clamp = nn::getOnlyUser<nn::ClampOpInterface>(layer->getResult(0));

  auto weighted = dyn_cast<nn::WeightedOpInterface>(*layer);
  bool weightIsQuantized = weighted && isDequantized(weighted.getWeight());
  bool inputsAreQuantized =
      llvm::all_of(layer.getDataOperands(), isDequantized);
  auto quantize = nn::getOnlyUser<QuantizeOp>(node.getResult());
  if (quantize && quantize.getInput() != node.getResult())
    quantize = nullptr;

  if (inputsAreQuantized && quantize && (!weighted || weightIsQuantized)) {
    node.quantize = quantize;
    llvm::Error error = tryLowering(node);
    if (!error)
      return node;
    node.quantize = nullptr;
    node.whyFloat = llvm::toString(std::move(error));
  } else if (weightIsQuantized) {
    node.whyFloat = inputsAreQuantized ? "its result is used in float"
                                       : "its input is not quantized";
  }

  if (node.clamp && !llvm::errorToBool(tryLowering(node)))
    return node;
  node.clamp = nullptr;
  if (llvm::Error error = tryLowering(node))
    return error;
  return node;
}

static llvm::Expected<Node> chooseCast(Operation *op) {
  Node node{op, nullptr, nullptr, ""};
  if (llvm::Error error = tryLowering(node))
    return error;
  return node;
}

NodeChoice xnn::chooseNodes(Block &block) {
  NodeChoice choice;
  DenseMap<Operation *, Node> byRoot;
  DenseSet<Operation *> taken;
  auto record = [&](Operation *root, llvm::Expected<Node> node) {
    if (!node) {
      choice.refusals[root] = llvm::toString(node.takeError());
      return;
    }
    taken.insert_range(node->getOps());
    byRoot[root] = std::move(*node);
  };
  for (auto layer : block.getOps<nn::LayerOpInterface>())
    if (!taken.contains(layer))
      record(layer, chooseForm(layer));

  auto absorbsOperands = [&](Operation *user) {
    auto found = byRoot.find(user);
    return found != byRoot.end() && found->second.runsInInt8();
  };
  for (Operation &op : block) {
    if (isa<QuantizeOp, DequantizeOp>(op) && !taken.contains(&op) &&
        !isConstantData(op.getResult(0))) {
      if (isa<DequantizeOp>(op) && llvm::all_of(op.getUsers(), absorbsOperands))
        choice.absorbed.insert(&op);
      else
        record(&op, chooseCast(&op));
    }
    if (auto found = byRoot.find(&op); found != byRoot.end())
      choice.nodes.push_back(found->second);
  }
  return choice;
}
