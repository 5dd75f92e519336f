//===- Converters.cpp - The ops that can be imported ----------------------===//

#include "Converters.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// The old forms of broadcasting have attributes, which no converter takes.
static constexpr int64_t firstOpset = 1, lastOpset = 29;
static constexpr size_t maxNodesShown = 3;

static const std::map<StringRef, Converter> &getConverters() {
  static const std::map<StringRef, Converter> table = [] {
    std::map<StringRef, Converter> all;
    for (ArrayRef<Converter> family :
         {getAttentionConverters(), getControlFlowConverters(),
          getElementwiseConverters(), getFusedAttentionConverters(),
          getImageConverters(), getIndexingConverters(), getNormConverters(),
          getProductConverters(), getBlockConverters(),
          getDynamicLayerConverters(), getRoundingConverters(),
          getStaticLayerConverters(), getRecurrentConverters(),
          getReductionConverters(), getResizeConverters(), getShapeConverters(),
          getSignalConverters(), getWindowConverters()})
      for (const Converter &converter : family)
        all.emplace(converter.op, converter);
    return all;
  }();
  return table;
}

const Converter *qopt::onnx::findConverter(StringRef op) {
  auto found = getConverters().find(op);
  return found == getConverters().end() ? nullptr : &found->second;
}

using NodesByOp =
    std::map<std::pair<StringRef, int64_t>, SmallVector<StringRef>>;

static void findUnsupported(const GraphDef &graph, NodesByOp &nodes) {
  for (const NodeDef &node : graph.nodes) {
    bool isStandard = !StringRef(node.op).contains('.');
    if (!findConverter(node.op) ||
        (isStandard && (node.opset < firstOpset || node.opset > lastOpset)))
      nodes[{node.op, node.opset}].push_back(node.name);
    for (const AttributeDef &value : llvm::make_second_range(node.attributes))
      if (const auto *inner = std::get_if<Subgraph>(&value))
        findUnsupported(**inner, nodes);
  }
}

llvm::Error qopt::onnx::checkSupport(const GraphDef &graph) {
  std::string list;
  llvm::raw_string_ostream os(list);
  for (const Port &input : graph.inputs)
    if (!findPortType(input.type))
      os << llvm::formatv("\n  the type {0}, of input '{1}'", input.type,
                          input.name);
  NodesByOp nodes;
  findUnsupported(graph, nodes);
  for (const auto &[key, names] : nodes) {
    os << llvm::formatv(
        "\n  {0} (opset {1}), in {2} '{3}'", key.first, key.second,
        names.size() == 1 ? "node" : "nodes",
        llvm::join(ArrayRef(names).take_front(maxNodesShown), "', '"));
    if (names.size() > maxNodesShown)
      os << " and " << names.size() - maxNodesShown << " more";
    if (findConverter(key.first))
      os << llvm::formatv("; qopt reads opsets {0} to {1}", firstOpset,
                          lastOpset);
  }
  if (graph.outputs.empty())
    return makeError("the graph has no outputs");
  return list.empty()
             ? llvm::Error::success()
             : makeError("it has what qopt does not support:{0}", list);
}

void qopt::onnx::describeOps(raw_ostream &os) {
  os << "<!-- Written by qopt-import-onnx --list-ops. Do not edit. -->\n\n"
     << "# ONNX ops\n\n"
     << llvm::formatv("qopt [imports](../onnx.md) these ops, in opsets {0} to "
                      "{1}.\n",
                      firstOpset, lastOpset);
  for (StringRef domain : {"", "com.microsoft"}) {
    os << "\n## " << (domain.empty() ? "ai.onnx" : domain)
       << "\n\n| Op | Limits |\n|---|---|\n";
    for (const auto &[op, converter] : getConverters())
      if (size_t dot = op.rfind('.');
          op.take_front(dot == StringRef::npos ? 0 : dot) == domain)
        os << llvm::formatv("| {0} | {1} |\n", op.substr(dot + 1),
                            converter.limits);
  }
}
