//===- Node.h - What a converter sees -------------------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_NODE_H
#define QOPT_LIB_IMPORT_ONNX_NODE_H

#include "Builder/GraphBuilder.h"
#include "Format/GraphDef.h"

#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::qopt::onnx {

class Reading;
struct Scope;

/// A tensor, or a sequence whose length is static.
struct Item {
  Item(Tensor tensor = {}) : tensor(tensor) {}
  explicit Item(Tensors sequence) : sequence(std::move(sequence)) {}

  Tensor tensor;
  std::optional<Tensors> sequence;
};

/// A node that is being converted. What it cannot give is a failure of the
/// builder, with a harmless value in its place.
///
/// An input or an attribute that the converter does not ask for is refused, so
/// that what a newer opset adds is never ignored.
class Node {
public:
  Node(Reading &reading, const Scope &scope, const NodeDef &def,
       SmallVector<Item> inputs);

  StringRef getOp() const { return def.op; }
  int64_t getOpset() const { return def.opset; }
  size_t countInputs() const { return inputs.size(); }
  size_t countOutputs() const { return outputs.size(); }

  Tensor input(size_t index);
  /// Null if it is left out.
  Tensor optional(size_t index);
  /// At least one.
  Tensors allInputs();
  Tensors sequence(size_t index);
  Item item(size_t index);
  void replaceInput(size_t index, const Tensor &x) { inputs[index] = x; }

  /// Null if there is none.
  template <typename T>
  const T *find(StringRef name) {
    auto found = def.attributes.find(name);
    if (found == def.attributes.end())
      return nullptr;
    usedAttributes.insert(name);
    const T *value = std::get_if<T>(&found->second);
    b.check(value, "its attribute '{0}' is of the wrong kind", name);
    return value;
  }
  /// Without `otherwise`, it is required. Integers are held to 32 bits.
  int64_t getInt(StringRef name, std::optional<int64_t> otherwise = {});
  /// The same, for one that is at least 1.
  int64_t getCount(StringRef name, std::optional<int64_t> otherwise = {});
  bool getFlag(StringRef name, bool otherwise = false) {
    return getInt(name, otherwise) != 0;
  }
  float getFloat(StringRef name, float otherwise);
  /// The first is the default.
  StringRef getChoice(StringRef name, ArrayRef<StringRef> choices);
  /// Has `count` numbers, each at least `min`.
  Axes getInts(StringRef name, size_t count, int64_t otherwise, int64_t min);
  DataType getType(StringRef name, DataType otherwise);
  const GraphDef *getGraph(StringRef name);
  Tensor toTensor(const ConstantDef &constant);
  void ignore(ArrayRef<StringRef> names) { usedAttributes.insert_range(names); }

  /// These read what older opsets have as an attribute, and newer as an input.
  std::optional<Axes> findFixed(StringRef name, size_t index = SIZE_MAX);
  std::optional<Sizes> findSizes(StringRef name, size_t index,
                                 bool areDimensions);
  Tensor findFloat(StringRef name, size_t index);

  bool wants(size_t index) const {
    return index < outputs.size() && !def.outputs[index].empty();
  }
  void set(size_t index, Item item);
  void setAll(ArrayRef<Item> items);

  /// Imports a subgraph of this node at the builder's place.
  SmallVector<Item> call(const GraphDef &graph, ArrayRef<Item> arguments);
  /// The same for a branch that only some sizes take.
  SmallVector<Item> callWithOwnSizes(const GraphDef &graph);
  /// Whether this node's regions have proved impossible, so that it must pick a
  /// branch or unroll its loop.
  bool isSpecialized() const;
  /// Makes it so, and clears the failure. The graph will be read again.
  void specialize();

  /// Checks that the converter has left nothing out.
  SmallVector<Item> finish();

  GraphBuilder &b;

private:
  Reading &reading;
  const Scope &scope;
  const NodeDef &def;
  SmallVector<Item> inputs, outputs;
  llvm::SmallBitVector usedInputs;
  llvm::StringSet<> usedAttributes;
};

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_NODE_H
