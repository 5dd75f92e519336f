//===- ReadGraph.cpp - From protobuf to a graph ---------------------------===//

#include "GraphDef.h"
#include "TensorReader.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

#include <onnx/onnx_pb.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;
namespace proto = ::onnx;
using google::protobuf::RepeatedPtrField;

/// Of subgraphs and calls together.
static constexpr unsigned maxDepth = 32;
/// Functions that call each other can stand for any number of nodes.
static constexpr size_t maxCalledNodes = 1 << 18;

namespace {
/// The numbers of fields that ONNX 1.12's definitions lack.
enum NewField : uint8_t {
  NodeOverload = 8,
  FunctionDefaults = 11,
  FunctionOverload = 13,
};
} // namespace

static SmallVector<StringRef> getField(const google::protobuf::Message &message,
                                       NewField number) {
  const google::protobuf::Reflection *reflection = message.GetReflection();
  SmallVector<StringRef> values;
  const auto &fields = reflection->GetUnknownFields(message);
  for (int i = 0; i < fields.field_count(); ++i)
    if (const auto &field = fields.field(i);
        field.number() == number &&
        field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  return values;
}

/// Names end up in messages and reports, which are Unicode.
static std::string readText(StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

static std::vector<std::string>
readTexts(const RepeatedPtrField<std::string> &all) {
  std::vector<std::string> texts;
  llvm::transform(all, std::back_inserter(texts), readText);
  return texts;
}

static std::string qualify(StringRef domain, StringRef name) {
  return readText(domain.empty() || domain == "ai.onnx"
                      ? name.str()
                      : (domain + "." + name).str());
}

static Port readPort(const proto::ValueInfoProto &info) {
  Port port{readText(info.name()), "", std::nullopt};
  const proto::TypeProto &type = info.type();
  port.type = type.has_sequence_type()   ? "sequence"
              : type.has_optional_type() ? "optional"
              : type.has_map_type()
                  ? "map"
                  : getTypeName(type.tensor_type().elem_type());
  if (!type.tensor_type().has_shape())
    return port;
  port.shape.emplace();
  // Exporters write an open size as a name, as nothing, as -1 or as 0.
  for (const auto &dim : type.tensor_type().shape().dim())
    port.shape->push_back(
        {dim.dim_value() > 0 ? dim.dim_value() : ShapedType::kDynamic,
         readText(dim.dim_param())});
  return port;
}

namespace {
/// The model, or one call of a function.
struct Caller {
  explicit Caller(const RepeatedPtrField<proto::OperatorSetIdProto> &imports) {
    for (const auto &import : imports)
      opsets[qualify(import.domain(), "")] = import.version();
  }

  llvm::StringMap<int64_t> opsets;
  /// Of the names of the nodes.
  std::string prefix;
  decltype(NodeDef::attributes) attributes;
};

class GraphReader {
public:
  GraphReader(const proto::ModelProto &model, TensorReader &tensors)
      : tensors(tensors) {
    for (const proto::FunctionProto &function : model.functions())
      functions[{qualify(function.domain(), function.name()),
                 llvm::join(getField(function, FunctionOverload), "")}] =
          &function;
  }

  llvm::Expected<GraphDef> read(const proto::GraphProto &source,
                                const Caller &caller);

private:
  llvm::Error readNodes(const RepeatedPtrField<proto::NodeProto> &nodes,
                        const Caller &caller, GraphDef &graph);
  llvm::Error readCall(const proto::FunctionProto &function,
                       const Caller &caller, NodeDef &node);
  llvm::Expected<AttributeDef> read(const proto::AttributeProto &attribute,
                                    const Caller &caller);
  template <typename Proto>
  llvm::Expected<ConstantDef> readTensor(const Proto &tensor, StringRef name);

  TensorReader &tensors;
  std::map<std::pair<std::string, std::string>, const proto::FunctionProto *>
      functions;
  /// Each call of a function reads its tensors again.
  DenseMap<const void *, ConstantDef> constants;
  unsigned depth = 0;
  size_t numCalledNodes = 0;
};
} // namespace

template <typename Proto>
llvm::Expected<ConstantDef> GraphReader::readTensor(const Proto &tensor,
                                                    StringRef name) {
  if (auto known = constants.find(&tensor); known != constants.end())
    return known->second;
  llvm::Expected<ConstantDef> constant = tensors.read(tensor);
  if (!constant)
    return makeError("tensor '{0}': {1}", readText(name),
                     readText(llvm::toString(constant.takeError())));
  return constants[&tensor] = *constant;
}

llvm::Expected<AttributeDef>
GraphReader::read(const proto::AttributeProto &attribute,
                  const Caller &caller) {
  using Kind = proto::AttributeProto;
  auto wrap = [](auto value) -> llvm::Expected<AttributeDef> {
    if (!value)
      return value.takeError();
    return AttributeDef(std::move(*value));
  };
  switch (attribute.type()) {
  case Kind::INT:
    return AttributeDef(attribute.i());
  case Kind::FLOAT:
    return AttributeDef(attribute.f());
  case Kind::STRING:
    return AttributeDef(readText(attribute.s()));
  case Kind::INTS:
    return AttributeDef(llvm::to_vector_of<int64_t>(attribute.ints()));
  case Kind::FLOATS:
    return AttributeDef(llvm::to_vector_of<float>(attribute.floats()));
  case Kind::STRINGS:
    return AttributeDef(readTexts(attribute.strings()));
  case Kind::TENSOR:
    return wrap(readTensor(attribute.t(), attribute.t().name()));
  case Kind::SPARSE_TENSOR:
    return wrap(readTensor(attribute.sparse_tensor(), attribute.name()));
  case Kind::GRAPH: {
    llvm::Expected<GraphDef> graph = read(attribute.g(), caller);
    if (!graph)
      return graph.takeError();
    return AttributeDef(std::make_shared<const GraphDef>(std::move(*graph)));
  }
  default:
    return AttributeDef();
  }
}

llvm::Error GraphReader::readCall(const proto::FunctionProto &function,
                                  const Caller &caller, NodeDef &node) {
  numCalledNodes += 1 + function.node_size();
  if (numCalledNodes > maxCalledNodes)
    return makeError("its functions expand to more than {0} nodes",
                     maxCalledNodes);
  Caller callee(function.opset_import());
  for (const auto &[domain, version] : caller.opsets)
    callee.opsets.try_emplace(domain, version);
  callee.prefix = node.name + "/";
  callee.attributes = std::exchange(node.attributes, {});
  for (StringRef bytes : getField(function, FunctionDefaults)) {
    auto attribute = std::make_shared<proto::AttributeProto>();
    if (!attribute->ParseFromArray(bytes.data(),
                                   static_cast<int>(bytes.size())))
      return makeError("the function {0} is damaged", node.op);
    tensors.keepAlive(attribute);
    llvm::Expected<AttributeDef> value = read(*attribute, callee);
    if (!value)
      return value.takeError();
    callee.attributes.try_emplace(readText(attribute->name()), *value);
  }

  GraphDef body;
  for (std::string &name : readTexts(function.input()))
    body.inputs.push_back({std::move(name), "", std::nullopt});
  for (std::string &name : readTexts(function.output()))
    body.outputs.push_back({std::move(name), "", std::nullopt});
  if (llvm::Error error = readNodes(function.node(), callee, body))
    return error;
  if (!body.captures.empty())
    return makeError("the function {0} reads '{1}', which it does not define",
                     node.op, body.captures.front());
  node.op = callOp;
  node.attributes["body"] = std::make_shared<const GraphDef>(std::move(body));
  return llvm::Error::success();
}

llvm::Error
GraphReader::readNodes(const RepeatedPtrField<proto::NodeProto> &nodes,
                       const Caller &caller, GraphDef &graph) {
  llvm::scope_exit leave([&] { --depth; });
  if (++depth > maxDepth)
    return makeError("its subgraphs and functions are nested more than {0} "
                     "deep, or a function calls itself",
                     maxDepth);
  for (const proto::NodeProto &source : nodes) {
    if (llvm::Error error = checkInterrupt())
      return error;
    NodeDef &node = graph.nodes.emplace_back();
    node.op = qualify(source.domain(), source.op_type());
    node.opset = caller.opsets.lookup(qualify(source.domain(), ""));
    node.inputs = readTexts(source.input());
    node.outputs = readTexts(source.output());
    node.name = caller.prefix + (source.name().empty() && !node.outputs.empty()
                                     ? node.outputs.front()
                                     : readText(source.name()));
    for (const proto::AttributeProto &attribute : source.attribute()) {
      std::string name = readText(attribute.name());
      if (!attribute.ref_attr_name().empty()) {
        auto given = caller.attributes.find(attribute.ref_attr_name());
        if (given != caller.attributes.end())
          node.attributes[name] = given->second;
        continue;
      }
      llvm::Expected<AttributeDef> value = read(attribute, caller);
      if (!value)
        return value.takeError();
      node.attributes[name] = std::move(*value);
    }
    auto function = functions.find(
        {node.op, llvm::join(getField(source, NodeOverload), "")});
    if (function != functions.end())
      if (llvm::Error error = readCall(*function->second, caller, node))
        return error;
  }
  fuseDynamicLayers(graph);
  return sortNodes(graph);
}

llvm::Expected<GraphDef> GraphReader::read(const proto::GraphProto &source,
                                           const Caller &caller) {
  GraphDef graph;
  auto add = [&](const auto &tensor, StringRef name) {
    return readTensor(tensor, name)
        .moveInto(graph.initializers[readText(name)]);
  };
  for (const proto::TensorProto &tensor : source.initializer())
    if (llvm::Error error = add(tensor, tensor.name()))
      return error;
  for (const proto::SparseTensorProto &tensor : source.sparse_initializer())
    if (llvm::Error error = add(tensor, tensor.values().name()))
      return error;
  // Older exporters list each weight as an input too.
  for (const proto::ValueInfoProto &input : source.input())
    if (!graph.initializers.contains(readText(input.name())))
      graph.inputs.push_back(readPort(input));
  llvm::transform(source.output(), std::back_inserter(graph.outputs), readPort);
  if (llvm::Error error = readNodes(source.node(), caller, graph))
    return error;
  return graph;
}

static llvm::Error parse(StringRef path, proto::ModelProto &model) {
  namespace fs = llvm::sys::fs;
  fs::file_status status;
  if (std::error_code code = fs::status(path, status))
    return llvm::errorCodeToError(code);
  if (fs::is_directory(status))
    return makeError("it is a folder");
  if (status.getSize() > INT32_MAX)
    return makeError("it is above protobuf's limit of 2 GiB; such a model "
                     "keeps its weights as external data");
  llvm::Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return file.takeError();
  llvm::scope_exit close([&] { std::ignore = fs::closeFile(*file); });
  bool isWhole = model.ParseFromFileDescriptor(*file);
  // A file starts with its version, which stays if a later part fails.
  if (!model.has_ir_version())
    return makeError("it is not an ONNX file");
  if (!isWhole || !model.has_graph() || model.opset_import().empty())
    return makeError("it is cut short, damaged or nested too deeply");
  return llvm::Error::success();
}

llvm::Expected<GraphDef>
qopt::onnx::readGraph(StringRef path, MLIRContext *context, bool mapsData) {
  auto model = std::make_shared<proto::ModelProto>();
  if (llvm::Error error = parse(path, *model))
    return error;
  TensorReader tensors(path, context, mapsData);
  tensors.keepAlive(model);
  llvm::Expected<GraphDef> graph =
      GraphReader(*model, tensors)
          .read(model->graph(), Caller(model->opset_import()));
  if (graph && !graph->captures.empty())
    return makeError("the graph reads '{0}', which nothing gives",
                     graph->captures.front());
  return graph;
}
