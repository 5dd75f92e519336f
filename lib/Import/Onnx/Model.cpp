//===- Model.cpp - Import an ONNX file ------------------------------------===//
//
// A graph is read until it teaches nothing new: about its sizes, about which
// inputs must be fixed, or about which of its regions cannot stay regions. Only
// the last reading is kept.
//
//===----------------------------------------------------------------------===//

#include "../Recompose/Recompose.h"
#include "Ops/Converters.h"
#include "Reading.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Import/ModelBuilder.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

/// What the last reading still lacks becomes a condition on the sizes.
static constexpr int maxDraftReadings = 6;
/// A float input with more elements is data, and no setting.
static constexpr int64_t maxFixedFloats = 8;

llvm::Expected<Model> Model::read(StringRef path, MLIRContext *context,
                                  bool mapsData) {
  llvm::Expected<GraphDef> graph = readGraph(path, context, mapsData);
  if (llvm::Error error = graph ? checkSupport(*graph) : graph.takeError())
    return makeError("cannot import '{0}': {1}", path,
                     llvm::toString(std::move(error)));
  Model model;
  model.graph = std::make_shared<const GraphDef>(std::move(*graph));
  return model;
}

ArrayRef<Port> Model::getInputs() const { return graph->inputs; }

namespace {
class Importer {
public:
  Importer(const GraphDef &graph, ModuleOp module, ArrayRef<Example> examples)
      : graph(graph), module(module), examples(examples),
        isFixed(graph.inputs.size()) {}

  llvm::Error checkExamples() const;
  llvm::Expected<std::vector<Port>> run();

private:
  SmallVector<Sizes> nameSizes(Symbols &symbols) const;
  /// Nothing if it succeeds.
  std::optional<std::string> read(Symbols &symbols, ArrayRef<Sizes> shapes);
  Tensor addInput(ModelBuilder &model, GraphBuilder &b, size_t index,
                  const Sizes &sizes);
  void fixInputsOf(Value cause);
  size_t countDecisions() const { return specialized.size() + isFixed.count(); }
  void cleanUp(function_ref<void()> erase);
  void nameLayers();

  const GraphDef &graph;
  ModuleOp module;
  ArrayRef<Example> examples;

  Reading::NodeSet specialized;
  llvm::BitVector isFixed;
  /// Of the latest reading.
  SmallVector<Value> fixable;
  std::vector<Port> outputs;
  llvm::StringMap<StringRef> ops;
};
} // namespace

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

llvm::Error Importer::checkExamples() const {
  if (!examples.empty() && examples.size() != graph.inputs.size())
    return makeError("the model has {0} inputs, but there are {1} examples",
                     graph.inputs.size(), examples.size());
  for (auto [index, port] : llvm::enumerate(graph.inputs)) {
    if (!port.shape && examples.empty())
      return makeError("the file gives no shape for input '{0}', so it needs "
                       "example inputs",
                       port.name);
    if (!port.shape || examples.empty())
      continue;
    auto declared = llvm::map_to_vector(
        *port.shape, [](const Port::Dimension &dim) { return dim.size; });
    if (failed(verifyCompatibleShape(declared, examples[index].shape)))
      return makeError("input '{0}' has the shape {1}, but its example has {2}",
                       port.name, formatShape(declared),
                       formatShape(examples[index].shape));
  }
  return llvm::Error::success();
}

SmallVector<Sizes> Importer::nameSizes(Symbols &symbols) const {
  SmallVector<Sizes> shapes;
  std::map<std::pair<std::string, int64_t>, Size> named;
  nn::UniqueNames names;
  for (auto [index, port] : llvm::enumerate(graph.inputs)) {
    Sizes &sizes = shapes.emplace_back();
    std::vector<Port::Dimension> dims =
        port.shape ? *port.shape
                   : std::vector<Port::Dimension>(examples[index].shape.size(),
                                                  {ShapedType::kDynamic, ""});
    for (auto [axis, dim] : llvm::enumerate(dims)) {
      if (ShapedType::isStatic(dim.size)) {
        sizes.push_back(dim.size);
        continue;
      }
      int64_t example = examples.empty() ? 1 : examples[index].shape[axis];
      // One name means one size, but some exporters give every size the same.
      bool isTrusted = llvm::any_of(dim.name, llvm::isAlpha) &&
                       dim.name != "None" &&
                       llvm::count_if(dims, [&](const Port::Dimension &other) {
                         return other.name == dims[sizes.size()].name;
                       }) == 1;
      std::string name = isTrusted
                             ? dim.name
                             : llvm::formatv("{0}[{1}]", port.name, axis).str();
      auto [known, isNew] = named.try_emplace({name, example});
      if (isNew)
        known->second = symbols.addDraft(names.claim(name), example);
      sizes.push_back(known->second);
    }
  }
  return shapes;
}

static ModelBuilder::Bytes describeBytes(DataType type) {
  return type == DataType::Bool    ? ModelBuilder::Bytes::Booleans
         : type == DataType::UInt8 ? ModelBuilder::Bytes::Unsigned
                                   : ModelBuilder::Bytes::Signed;
}

Tensor Importer::addInput(ModelBuilder &model, GraphBuilder &b, size_t index,
                          const Sizes &sizes) {
  const Port &port = graph.inputs[index];
  DataType type = findPortType(port.type).value_or(DataType::Float);
  Type element = getStorage(type, b.getContext());
  b.nn.setLoc(NameLoc::get(b.nn.getStringAttr(port.name)));
  if (!b.checkSizes(sizes))
    return b.number(0);
  Tensor input(b,
               model.addInput(NNBuilder::getTensor(sizes, element), port.name,
                              describeBytes(type)),
               type);
  if (examples.empty())
    return input;
  auto shaped = RankedTensorType::get(examples[index].shape, element);
  ArrayRef<char> bytes = examples[index].bytes;
  if (!SizeValues::isSmall(shaped) ||
      static_cast<int64_t>(bytes.size()) !=
          shaped.getNumElements() * getElementSize(element))
    return input;

  Tensor example = b.constant(createElements(shaped, bytes), type);
  if (!isFixed[index] && !bytes.empty()) {
    if (SizeValues::isSmall(input.getValue().getType()))
      b.examples.assume(input.getValue(), example.getValue());
    if (!input.isFloat() || shaped.getNumElements() <= maxFixedFloats)
      fixable.push_back(input.getValue());
    return input;
  }
  if (!isFixed[index] && input.count() != 0)
    return input;
  b.assertThat(equal(input.restate(example.sizes()), example),
               "this input decides the form of the graph, so it must keep the "
               "value of its example");
  return example;
}

/// If only settings lead to `cause`, the next reading takes their examples.
void Importer::fixInputsOf(Value cause) {
  SetVector<Value> slice;
  slice.insert(cause);
  llvm::BitVector found(isFixed.size());
  for (size_t next = 0; next < slice.size(); ++next) {
    Operation *op = slice[next].getDefiningOp();
    if (op ? op->getNumRegions() != 0
           : !llvm::is_contained(fixable, slice[next]))
      return;
    if (op)
      slice.insert_range(op->getOperands());
    else
      found.set(cast<BlockArgument>(slice[next]).getArgNumber());
  }
  isFixed |= found;
}

//===----------------------------------------------------------------------===//
// Readings
//===----------------------------------------------------------------------===//

std::optional<std::string> Importer::read(Symbols &symbols,
                                          ArrayRef<Sizes> shapes) {
  cleanUp([&] { module.getBody()->clear(); });
  fixable.clear();
  outputs.clear();
  ModelBuilder model(module);
  model.beginEntry("main", /*isMarked=*/false);
  GraphBuilder b(module.front().getRegion(0).front(), symbols,
                 !examples.empty());
  SmallVector<Item> inputs;
  for (auto [index, shape] : llvm::enumerate(shapes))
    inputs.push_back(
        addInput(model, b, index, llvm::map_to_vector<4>(shape, [&](Size size) {
                   return symbols.resolve(size);
                 })));

  Reading reading(b, specialized);
  SmallVector<ModelBuilder::Output> results;
  for (auto [port, item] :
       llvm::zip(graph.outputs, reading.read(graph, inputs, nullptr))) {
    std::string type =
        item.sequence ? "sequence" : getTypeName(item.tensor.getType());
    if (!b.check(findPortType(type).has_value(),
                 "the output '{0}' is of the type {1}, which qopt lacks",
                 port.name, type))
      break;
    outputs.push_back({port.name, type, port.shape});
    results.push_back({item.tensor.getValue(), port.name,
                       describeBytes(item.tensor.getType())});
  }
  ops = std::move(reading.ops);
  if (b.failure) {
    for (Value cause : b.failure->causes)
      fixInputsOf(cause);
    return b.failure->message;
  }
  model.finish(results, {});
  return std::nullopt;
}

static void collectBlobs(const GraphDef &graph, DenseSet<void *> &blobs) {
  auto add = [&](const ConstantDef &constant) {
    if (auto attr =
            dyn_cast_if_present<DenseResourceElementsAttr>(constant.value))
      blobs.insert(attr.getRawHandle().getResource());
  };
  for (const auto &entry : graph.initializers)
    add(entry.second);
  for (const NodeDef &node : graph.nodes)
    for (const AttributeDef &value : llvm::make_second_range(node.attributes))
      if (const auto *constant = std::get_if<ConstantDef>(&value))
        add(*constant);
      else if (const auto *inner = std::get_if<Subgraph>(&value))
        collectBlobs(**inner, blobs);
}

/// A context keeps the data of all constants. This frees that of the folded
/// ones which `erase` drops.
void Importer::cleanUp(function_ref<void()> erase) {
  auto listBlobs = [&] {
    SmallVector<DialectResourceBlobManager::BlobEntry *> blobs;
    module.walk([&](arith::ConstantOp op) {
      if (auto attr = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
        blobs.push_back(attr.getRawHandle().getResource());
    });
    return blobs;
  };
  auto before = listBlobs();
  erase();
  DenseSet<void *> kept(llvm::from_range, listBlobs());
  collectBlobs(graph, kept);
  for (DialectResourceBlobManager::BlobEntry *blob : before)
    if (!kept.contains(blob))
      blob->setBlob(AsmResourceBlob());
}

static bool computesFloats(Operation *op) {
  return op->getNumResults() != 0 &&
         isa<RankedTensorType>(op->getResult(0).getType()) &&
         getElementTypeOrSelf(op->getResult(0)).isF32();
}

/// The op that does a node's work gets its name. All have it as their path.
void Importer::nameLayers() {
  llvm::MapVector<StringAttr, SmallVector<Operation *>> byNode;
  module.walk([&](Operation *op) {
    if (auto named = dyn_cast<NameLoc>(op->getLoc());
        named && ops.contains(named.getName()) &&
        (isa<nn::LayerOpInterface>(op) || computesFloats(op)))
      byNode[named.getName()].push_back(op);
  });
  OpBuilder b(module);
  for (auto &[node, own] : byNode) {
    Operation *main = findMainOp(llvm::filter_to_vector(own, computesFloats));
    main = main ? main : findMainOp(own);
    StringRef op = ops.lookup(node);
    StringAttr type = b.getStringAttr(op.substr(op.rfind('.') + 1));
    for (Operation *part : own) {
      if (part != main && !isa<nn::LayerOpInterface>(part))
        continue;
      StringAttr kind = b.getStringAttr(part->getName().stripDialect());
      StringAttr name =
          part == main
              ? node
              : b.getStringAttr(node.getValue() + "." + kind.getValue());
      nn::setOrigin(
          part, nn::OriginAttr::get(b.getContext(), name, node, type, kind, 0));
    }
  }
}

llvm::Expected<std::vector<Port>> Importer::run() {
  for (;;) {
    size_t numDecisions = countDecisions();
    Symbols symbols(module);
    SmallVector<Sizes> shapes = nameSizes(symbols);
    for (int i = 0; symbols.hasDrafts() && i < maxDraftReadings; ++i) {
      read(symbols, shapes);
      if (!symbols.endReading() || countDecisions() != numDecisions)
        break;
    }
    if (countDecisions() != numDecisions)
      continue;
    symbols.commit(shapes);
    std::optional<std::string> failure = read(symbols, shapes);
    if (countDecisions() != numDecisions)
      continue;
    if (failure) {
      module.getBody()->clear();
      return llvm::createStringError(*failure);
    }
    symbols.record();
    break;
  }

  cleanUp([&] {
    module.walk([](scf::ExecuteRegionOp draft) { draft.erase(); });
    nn::eraseDeadOps(module);
    SmallVector<Operation *> layers;
    module.walk([&](nn::LayerOpInterface op) { layers.push_back(op); });
    recomposeLayers(layers);
    nn::eraseDeadOps(module);
  });
  nameLayers();
  return outputs;
}

llvm::Expected<std::vector<Port>>
Model::import(ModuleOp module, ArrayRef<Example> examples) const {
  Importer importer(*graph, module, examples);
  if (llvm::Error error = importer.checkExamples())
    return error;
  return importer.run();
}
