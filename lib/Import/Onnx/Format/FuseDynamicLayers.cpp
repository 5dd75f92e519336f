//===- FuseDynamicLayers.cpp - Dynamically quantized layers ---------------===//
//
// ONNX Runtime writes such a layer as
//
//   q, scale, zero = DynamicQuantizeLinear(x)
//   y = Cast(MatMulInteger(q, w, zero, w_zero)) * (scale * w_scale)
//
// or the same with ConvInteger. Apart, these would run in integers on the host.
//
//===----------------------------------------------------------------------===//

#include "GraphDef.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

namespace {
class Fuser {
public:
  explicit Fuser(const GraphDef &graph) {
    for (const NodeDef &node : graph.nodes)
      for (StringRef name : node.outputs)
        producers[name] = &node;
  }

  /// The layer that gives `sums * scales`, if any.
  std::optional<NodeDef> match(StringRef sums, StringRef scales) const;

private:
  const NodeDef *find(StringRef value, StringRef op, size_t minInputs) const {
    const NodeDef *node = value.empty() ? nullptr : producers.lookup(value);
    return node && node->op == op && node->inputs.size() >= minInputs ? node
                                                                      : nullptr;
  }

  llvm::StringMap<const NodeDef *> producers;
};
} // namespace

std::optional<NodeDef> Fuser::match(StringRef sums, StringRef scales) const {
  const NodeDef *cast = find(sums, "Cast", 1),
                *product = find(scales, "Mul", 2);
  if (!cast || !product)
    return std::nullopt;
  const NodeDef *conv = find(cast->inputs[0], "ConvInteger", 3);
  const NodeDef *layer =
      conv ? conv : find(cast->inputs[0], "MatMulInteger", 3);
  const NodeDef *rounding =
      layer ? find(layer->inputs[0], "DynamicQuantizeLinear", 1) : nullptr;
  if (!rounding || rounding->outputs.size() != 3 ||
      layer->inputs[0] != rounding->outputs[0] ||
      layer->inputs[2] != rounding->outputs[2] ||
      !llvm::is_contained(product->inputs, rounding->outputs[1]))
    return std::nullopt;
  NodeDef fused = *layer;
  fused.op = conv ? "qopt.DynamicQuantizeConv" : "qopt.MatMulIntegerToFloat";
  std::string scale =
      product->inputs[product->inputs[0] == rounding->outputs[1]];
  std::string zero = layer->inputs.size() > 3 ? layer->inputs[3] : "";
  if (conv)
    fused.inputs = {rounding->inputs[0], layer->inputs[1], scale, zero};
  else
    fused.inputs = {layer->inputs[0],     layer->inputs[1],
                    rounding->outputs[1], scale,
                    layer->inputs[2],     zero};
  return fused;
}

void qopt::onnx::fuseDynamicLayers(GraphDef &graph) {
  Fuser fuser(graph);
  for (NodeDef &node : graph.nodes)
    for (size_t side : {0, 1})
      if (node.op == "Mul" && node.inputs.size() == 2)
        if (std::optional<NodeDef> fused =
                fuser.match(node.inputs[side], node.inputs[1 - side])) {
          fused->outputs = node.outputs;
          node = std::move(*fused);
        }
}
