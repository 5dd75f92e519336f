//===- Node.cpp - What a converter sees -----------------------------------===//

#include "Node.h"
#include "Reading.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::onnx;

Node::Node(Reading &reading, const Scope &scope, const NodeDef &def,
           SmallVector<Item> inputs)
    : b(reading.getBuilder()), reading(reading), scope(scope), def(def),
      inputs(std::move(inputs)), outputs(def.outputs.size()),
      usedInputs(def.inputs.size()) {}

//===----------------------------------------------------------------------===//
// Inputs
//===----------------------------------------------------------------------===//

Item Node::item(size_t index) {
  if (index >= inputs.size())
    return {};
  usedInputs.set(index);
  return inputs[index];
}

Tensor Node::optional(size_t index) {
  Item found = item(index);
  b.check(!found.sequence, "its input {0} must not be a sequence", index);
  return found.tensor;
}

Tensor Node::input(size_t index) {
  Tensor x = optional(index);
  b.check(static_cast<bool>(x), "it lacks its input {0}", index);
  return x ? x : b.number(0);
}

Tensors Node::allInputs() {
  return llvm::map_to_vector<4>(llvm::seq(std::max<size_t>(inputs.size(), 1)),
                                [&](size_t index) { return input(index); });
}

Tensors Node::sequence(size_t index) {
  Item found = item(index);
  b.check(found.sequence.has_value(), "its input {0} must be a sequence",
          index);
  return found.sequence.value_or(Tensors());
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

static int64_t limit(int64_t number) {
  return std::clamp<int64_t>(number, -INT32_MAX, INT32_MAX);
}

int64_t Node::getInt(StringRef name, std::optional<int64_t> otherwise) {
  const auto *value = find<int64_t>(name);
  b.check(value || otherwise, "it lacks its attribute '{0}'", name);
  return value ? limit(*value) : otherwise.value_or(1);
}

int64_t Node::getCount(StringRef name, std::optional<int64_t> otherwise) {
  int64_t value = getInt(name, otherwise);
  b.check(value >= 1, "its attribute '{0}' must be positive", name);
  return std::max<int64_t>(value, 1);
}

float Node::getFloat(StringRef name, float otherwise) {
  const auto *value = find<float>(name);
  return value ? *value : otherwise;
}

StringRef Node::getChoice(StringRef name, ArrayRef<StringRef> choices) {
  const auto *value = find<std::string>(name);
  return value && b.check(llvm::is_contained(choices, *value),
                          "its attribute '{0}' is '{1}', and not one of {2}",
                          name, *value, llvm::join(choices, ", "))
             ? *value
             : choices.front();
}

Axes Node::getInts(StringRef name, size_t count, int64_t otherwise,
                   int64_t min) {
  const auto *values = find<Axes>(name);
  auto isValid = [&](int64_t value) {
    return value >= min && value < INT32_MAX;
  };
  return values && !values->empty() &&
                 b.check(values->size() == count &&
                             llvm::all_of(*values, isValid),
                         "its attribute '{0}' needs {1} numbers from {2} up",
                         name, count, min)
             ? *values
             : Axes(count, otherwise);
}

DataType Node::getType(StringRef name, DataType otherwise) {
  int64_t number = getInt(name, 0);
  std::optional<DataType> type = findDataType(number);
  b.check(type || number == 0, "qopt has no tensors of {0}",
          getTypeName(number));
  return type.value_or(otherwise);
}

const GraphDef *Node::getGraph(StringRef name) {
  const auto *graph = find<Subgraph>(name);
  return b.check(graph, "it lacks its attribute '{0}'", name) ? graph->get()
                                                              : nullptr;
}

Tensor Node::toTensor(const ConstantDef &constant) {
  return reading.toTensor(constant);
}

std::optional<Axes> Node::findFixed(StringRef name, size_t index) {
  if (const auto *values = find<Axes>(name))
    return llvm::map_to_vector(*values, limit);
  if (Tensor x = optional(index))
    return llvm::map_to_vector(b.fixIntegers(x, ("its " + name).str()), limit);
  return std::nullopt;
}

std::optional<Sizes> Node::findSizes(StringRef name, size_t index,
                                     bool areDimensions) {
  if (const auto *values = find<Axes>(name))
    return getSizes(llvm::map_to_vector(*values, limit));
  if (Tensor x = optional(index))
    return b.toSizes(x, areDimensions);
  return std::nullopt;
}

Tensor Node::findFloat(StringRef name, size_t index) {
  const auto *value = find<float>(name);
  return value ? b.number(*value) : optional(index);
}

//===----------------------------------------------------------------------===//
// Outputs and subgraphs
//===----------------------------------------------------------------------===//

void Node::set(size_t index, Item item) {
  if (index < outputs.size())
    outputs[index] = std::move(item);
}

void Node::setAll(ArrayRef<Item> items) {
  for (auto [index, item] : llvm::enumerate(items))
    set(index, item);
}

SmallVector<Item> Node::call(const GraphDef &graph, ArrayRef<Item> arguments) {
  return reading.read(graph, arguments, &scope);
}

SmallVector<Item> Node::callWithOwnSizes(const GraphDef &graph) {
  SmallVector<StringRef> names;
  Tensors tensors;
  for (StringRef name : graph.captures)
    if (Tensor x = reading.find(scope, name).tensor) {
      names.push_back(name);
      tensors.push_back(x);
    }
  b.giveOwnSizes(tensors);
  GraphDef nothing;
  Scope between{&scope, nothing};
  for (auto [name, x] : llvm::zip(names, tensors))
    between.values[name] = x;
  return reading.read(graph, {}, &between);
}

bool Node::isSpecialized() const { return reading.isSpecialized(def); }

void Node::specialize() {
  reading.specialize(def);
  b.failure.reset();
}

SmallVector<Item> Node::finish() {
  for (const std::string &name : llvm::make_first_range(def.attributes))
    b.check(usedAttributes.contains(name),
            "its attribute '{0}' is not supported", name);
  for (auto [index, name] : llvm::enumerate(def.inputs))
    b.check(name.empty() || usedInputs[index],
            "its input {0}, '{1}', is not supported", index, name);
  for (auto [index, name, item] : llvm::enumerate(def.outputs, outputs))
    b.check(name.empty() || item.tensor || item.sequence,
            "its output {0}, '{1}', is not supported", index, name);
  return outputs;
}
