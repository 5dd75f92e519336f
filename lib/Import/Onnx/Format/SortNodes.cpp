//===- SortNodes.cpp - Put a graph's nodes in order -----------------------===//
//
// The specification asks for sorted nodes, but ONNX Runtime takes any order, so
// tools that edit graphs leave them unsorted.
//
//===----------------------------------------------------------------------===//

#include "GraphDef.h"

#include "qopt/Support/Error.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

static SmallVector<StringRef> listReads(const NodeDef &node) {
  SmallVector<StringRef> names(node.inputs.begin(), node.inputs.end());
  for (const AttributeDef &attribute : llvm::make_second_range(node.attributes))
    if (const auto *graph = std::get_if<Subgraph>(&attribute))
      llvm::append_range(names, (*graph)->captures);
  return names;
}

llvm::Error qopt::onnx::sortNodes(GraphDef &graph) {
  llvm::StringSet<> given;
  given.insert_range(graph.initializers.keys());
  for (const Port &input : graph.inputs)
    if (!given.insert(input.name).second)
      return makeError("the input '{0}' is declared twice", input.name);
  llvm::StringMap<size_t> producers;
  for (auto [index, node] : llvm::enumerate(graph.nodes))
    for (StringRef name : node.outputs)
      if (!name.empty() &&
          (given.contains(name) || !producers.try_emplace(name, index).second))
        return makeError("node '{0}' gives '{1}' a second value", node.name,
                         name);

  // Those that the outputs need.
  std::vector<bool> isNeeded(graph.nodes.size());
  llvm::SetVector<StringRef> names;
  for (const Port &output : graph.outputs)
    names.insert(output.name);
  for (size_t next = 0; next < names.size(); ++next) {
    StringRef name = names[next];
    if (auto found = producers.find(name); found == producers.end()) {
      if (!name.empty() && !given.contains(name))
        graph.captures.push_back(name.str());
    } else if (!isNeeded[found->second]) {
      isNeeded[found->second] = true;
      names.insert_range(listReads(graph.nodes[found->second]));
    }
  }
  for (auto it = graph.initializers.begin(); it != graph.initializers.end();)
    if (auto at = it++; !names.contains(at->first()))
      graph.initializers.erase(at);

  for (NodeDef &node : graph.nodes)
    for (std::string &name : node.outputs)
      if (!names.contains(name))
        name.clear();

  // A search in depth, which keeps the order of a file that is sorted.
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(graph.nodes.size());
  std::vector<NodeDef> sorted;
  std::vector<size_t> stack;
  for (size_t index : llvm::reverse(llvm::seq(graph.nodes.size())))
    if (isNeeded[index])
      stack.push_back(index);
  while (!stack.empty()) {
    size_t index = stack.back();
    if (states[index] != State::New) {
      stack.pop_back();
      if (std::exchange(states[index], State::Done) == State::Open)
        sorted.push_back(std::move(graph.nodes[index]));
      continue;
    }
    states[index] = State::Open;
    for (StringRef name : listReads(graph.nodes[index])) {
      auto found = producers.find(name);
      if (found == producers.end())
        continue;
      if (states[found->second] == State::Open)
        return makeError("the graph has a cycle through node '{0}'",
                         graph.nodes[index].name);
      stack.push_back(found->second);
    }
  }
  graph.nodes = std::move(sorted);
  return llvm::Error::success();
}
