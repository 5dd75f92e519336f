//===- Reading.h - Walk a graph, node by node -----------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_READING_H
#define QOPT_LIB_IMPORT_ONNX_READING_H

#include "Node.h"

namespace mlir::qopt::onnx {

/// The values of a graph, within those of the graphs around it.
struct Scope {
  const Scope *outer;
  const GraphDef &graph;
  llvm::StringMap<Item> values = {};
};

/// One walk over the model. It may show that another must follow.
class Reading {
public:
  using NodeSet = DenseSet<const NodeDef *>;

  Reading(GraphBuilder &builder, NodeSet &specialized)
      : b(builder), specialized(specialized) {}

  GraphBuilder &getBuilder() const { return b; }

  /// Returns an item for each output, also after a failure.
  SmallVector<Item> read(const GraphDef &graph, ArrayRef<Item> arguments,
                         const Scope *outer);
  Item find(const Scope &scope, StringRef name);
  Tensor toTensor(const ConstantDef &constant);

  bool isSpecialized(const NodeDef &node) const {
    return specialized.contains(&node);
  }
  void specialize(const NodeDef &node) { specialized.insert(&node); }

  /// The op of each node, by its name.
  llvm::StringMap<StringRef> ops;

private:
  void convert(const NodeDef &def, Scope &scope);

  GraphBuilder &b;
  NodeSet &specialized;
  size_t numNodes = 0;
};

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_READING_H
