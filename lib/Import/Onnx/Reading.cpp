//===- Reading.cpp - Walk a graph, node by node ---------------------------===//

#include "Reading.h"
#include "Ops/Converters.h"

#include "qopt/Support/Interrupt.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// Unrolled loops can nest.
static constexpr size_t maxNodes = 1 << 20;

Tensor Reading::toTensor(const ConstantDef &constant) {
  return b.check(constant.value != nullptr, "qopt has no tensors of {0}",
                 getTypeName(constant.type))
             ? b.constant(constant.value, static_cast<DataType>(constant.type))
             : b.number(0);
}

Item Reading::find(const Scope &scope, StringRef name) {
  for (const Scope *at = &scope; at && !name.empty(); at = at->outer) {
    if (auto found = at->graph.initializers.find(name);
        found != at->graph.initializers.end())
      return toTensor(found->second);
    auto found = at->values.find(name);
    if (found == at->values.end())
      continue;
    // Passes look for a layer's constants in its own region.
    Tensor x = found->second.tensor;
    if (x && x.isConstant() && x.getValue().getParentBlock() != b.nn.getBlock())
      return Tensor(b, b.nn.clone(*x.getValue().getDefiningOp())->getResult(0),
                    x.getType());
    return found->second;
  }
  return {};
}

/// The builder's checks should leave nothing for this to find. The symbols are
/// not yet recorded.
static void verifyFrom(GraphBuilder &b, Operation *first) {
  llvm::Error error = captureDiagnostics(b.getContext(), [&] {
    for (Operation *op = first; op; op = op->getNextNode())
      if (op->getNumRegions() == 0 && !isa<nn::SetSizeOp, nn::SizeOp>(op) &&
          failed(verify(op, /*verifyRecursively=*/false)))
        return failure();
    return success();
  });
  if (error)
    b.fail(llvm::toString(std::move(error)));
}

void Reading::convert(const NodeDef &def, Scope &scope) {
  Block *block = b.nn.getBlock();
  Operation *before = block->empty() ? nullptr : &block->back();
  b.nn.setLoc(NameLoc::get(b.nn.getStringAttr(def.name)));
  ops[def.name] = def.op;

  Node node(*this, scope, def,
            llvm::map_to_vector(
                def.inputs, [&](StringRef name) { return find(scope, name); }));
  const Converter &converter = *findConverter(def.op);
  if (Tensor first = converter.movesData
                         ? moveQuantized(node, converter.convert)
                         : converter.convert(node))
    node.set(0, first);
  SmallVector<Item> results = node.finish();
  if (!b.hasFailed() && !block->empty())
    verifyFrom(b, before ? before->getNextNode() : &block->front());
  for (auto [name, item] : llvm::zip(def.outputs, results)) {
    if (item.tensor) {
      item.tensor = b.simplify(item.tensor);
      for (Size size : item.tensor.sizes())
        b.solver.noteDimension(size);
    }
    scope.values[name] = item;
  }
}

SmallVector<Item> Reading::read(const GraphDef &graph, ArrayRef<Item> arguments,
                                const Scope *outer) {
  Scope scope{outer, graph};
  b.check(arguments.size() == graph.inputs.size(),
          "its subgraph takes {0} inputs, but gets {1}", graph.inputs.size(),
          arguments.size());
  for (auto [port, item] : llvm::zip(graph.inputs, arguments))
    scope.values[port.name] = item;

  Location loc = b.nn.getLoc();
  numNodes += graph.nodes.size() + 1;
  b.check(numNodes <= maxNodes, "it has more than {0} nodes", maxNodes);
  for (const NodeDef &def : graph.nodes) {
    if (!b.check(!isInterrupted(), "interrupted"))
      break;
    convert(def, scope);
    if (b.failure && !StringRef(b.failure->message).starts_with("node '"))
      b.failure->message.insert(
          0, llvm::formatv("node '{0}' ({1}, opset {2}): ", def.name, def.op,
                           def.opset));
  }
  b.nn.setLoc(loc);

  return llvm::map_to_vector(graph.outputs, [&](const Port &port) {
    Item item = find(scope, port.name);
    return b.check(item.tensor || item.sequence,
                   "nothing gives the output '{0}'", port.name)
               ? item
               : b.number(0);
  });
}
