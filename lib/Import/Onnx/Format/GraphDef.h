//===- GraphDef.h - A graph as the file has it ----------------------------===//
//
// Only this folder sees protobuf. The rest of the importer reads these structs.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_FORMAT_GRAPHDEF_H
#define QOPT_LIB_IMPORT_ONNX_FORMAT_GRAPHDEF_H

#include "DataType.h"
#include "qopt/Import/Onnx.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "llvm/ADT/StringMap.h"

#include <map>
#include <variant>

namespace mlir::qopt::onnx {

struct ConstantDef {
  /// ONNX's number.
  int64_t type = 0;
  /// Null if qopt lacks the type.
  ElementsAttr value;
};

using Subgraph = std::shared_ptr<const GraphDef>;

/// The first alternative is for the kinds that no op here takes.
using AttributeDef =
    std::variant<std::monostate, int64_t, float, std::string,
                 SmallVector<int64_t>, SmallVector<float>,
                 std::vector<std::string>, ConstantDef, Subgraph>;

struct NodeDef {
  /// The node's own, or else that of its first output.
  std::string name;
  /// With its domain and a dot in front, unless that is ONNX's own.
  std::string op;
  int64_t opset = 0;
  /// An empty name stands for one that is left out, or that nothing reads.
  std::vector<std::string> inputs, outputs;
  std::map<std::string, AttributeDef, std::less<>> attributes;
};

/// A call of one of the file's functions becomes this op, with the function as
/// its attribute `body`.
inline constexpr StringLiteral callOp = "qopt.Call";

struct GraphDef {
  std::vector<Port> inputs, outputs;
  llvm::StringMap<ConstantDef> initializers;
  /// Those that the outputs need, each after those that it reads.
  std::vector<NodeDef> nodes;
  /// The values of the graphs around it that it reads.
  std::vector<std::string> captures;
};

llvm::Expected<GraphDef> readGraph(StringRef path, MLIRContext *context,
                                   bool mapsData);

/// Orders and prunes the nodes, and finds the captures.
llvm::Error sortNodes(GraphDef &graph);

/// Joins the four nodes into which ONNX Runtime splits a dynamically quantized
/// layer. What this leaves unused is for `sortNodes` to drop.
void fuseDynamicLayers(GraphDef &graph);

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_FORMAT_GRAPHDEF_H
