//===- Nodes.cpp - The units that XNNPACK runs ----------------------------===//

#include "qopt/Conversion/NNToXNN/Nodes.h"
#include "qopt/Dialect/NN/Transforms/ConvForms.h"
#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

Node::Node(MatchOp match)
    : root(&match.getBody()->front()), precision(match.getPrecision()),
      weightIsInput(match.getWeightIsInput()),
      remark(match.getRemark().value_or("")) {
  SmallVector<Operation *> members = getMembers(match);
  for (Operation *op : llvm::drop_begin(members))
    (isa<QuantizeOp>(op) ? quantize : clamp) = op;
}

bool Node::isWellFormed() const {
  auto isDequantized = [](Value value) {
    return value.getDefiningOp<DequantizeOp>() != nullptr;
  };
  auto layer = dyn_cast<nn::WeightedOpInterface>(root);
  if (!isa<QuantizeOp, DequantizeOp>(root) &&
      (!isa<nn::LayerOpInterface>(root) ||
       !isa<nn::NNDialect>(root->getDialect())))
    return false;
  if ((clamp && clamp != nn::getAbsorbedClamp(root)) ||
      (weightIsInput && (!layer || precision != Precision::Float)) ||
      (precision == Precision::Static ? !quantize && !layer
                                      : quantize != nullptr))
    return false;
  if (layer && !weightIsInput &&
      (!isConstantData(layer.getWeight()) ||
       (layer.getBias() && !isConstantData(layer.getBias()))))
    return false;
  if (precision == Precision::Float)
    return true;
  if (layer ? !isDequantized(layer.getWeight())
            : precision != Precision::Static)
    return false;
  if (precision == Precision::Dynamic)
    return isDequantized(layer.getInput()) && getSource(layer.getInput());
  return precision != Precision::Static ||
         llvm::all_of(getDataOperands(), isDequantized);
}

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

bool Node::isPerPixel() const {
  if (precision != Precision::Dynamic || !nn::isPointwiseConv(root))
    return false;
  auto input = root->getOperand(0).getDefiningOp<DequantizeOp>();
  Sizes pixels = getSizes(input);
  pixels[1] = 1;
  return getSizes(input.getScale()) == pixels;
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

FailureOr<std::vector<Node>> xnn::inlineMatches(Block &block) {
  std::vector<Node> nodes;
  IRRewriter rewriter(block.getParentOp()->getContext());
  for (MatchOp match : llvm::make_early_inc_range(block.getOps<MatchOp>())) {
    nodes.emplace_back(match);
    inlineGroup(rewriter, match);
  }
  for (const Node &node : nodes)
    if (!node.isWellFormed())
      return node.root->emitOpError("does not fit the xnn.match around it");
  return nodes;
}
