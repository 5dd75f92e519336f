//===- Graph.h - A model that Python builds and transforms ----------------===//

#ifndef QOPT_TOOLS_QOPT_PYTHON_GRAPH_H
#define QOPT_TOOLS_QOPT_PYTHON_GRAPH_H

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"
#include "qopt/Config/Statistics.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Pipeline/Report.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

#include "llvm/ADT/StringSet.h"

#include <variant>

namespace mlir::qopt {

/// A module with a context that only its copies share, so that dropping them
/// frees the weights.
/// Its function is built op by op, and values are named by their number.
class Graph {
public:
  using ValueId = size_t;
  /// True stands for a unit attribute, and false for its absence.
  using AttributeValue = std::variant<bool, int64_t, float,
                                      std::vector<int64_t>, std::vector<float>>;
  /// The name, module, module type, call and index of `#nn.origin`.
  using Origin =
      std::tuple<std::string, std::string, std::string, std::string, unsigned>;

  Graph();
  /// Copies a finished graph.
  Graph(const Graph &other);

  /// `text` is a tensor type in MLIR's syntax.
  llvm::Expected<RankedTensorType> getType(StringRef text);

  /// The name, the range and the example of a `#nn.symbol`.
  using Symbol = std::tuple<std::string, int64_t, int64_t, int64_t>;
  void setSymbols(ArrayRef<Symbol> symbols);
  /// An affine set in MLIR's syntax, and how errors state each constraint.
  llvm::Error setConditions(StringRef conditions, ArrayRef<std::string> texts);

  ValueId addInput(RankedTensorType type, StringRef name, bool isBoolean);
  /// With an `owner`, the bytes are not copied.
  llvm::Expected<ValueId> addConstant(RankedTensorType type,
                                      ArrayRef<char> bytes, StringRef name,
                                      std::shared_ptr<void> owner);
  /// Returns the state's value at the start of a run. Without `initial` bytes,
  /// it starts as zeros.
  llvm::Expected<ValueId> addState(RankedTensorType type,
                                   ArrayRef<char> initial, StringRef name);
  void storeState(StringRef name, ValueId value);
  /// Fails, and adds nothing, if the op does not verify.
  llvm::Expected<ValueId>
  addOp(StringRef name, ArrayRef<ValueId> operands,
        const std::map<std::string, AttributeValue> &attributes,
        RankedTensorType type, const Origin &origin);
  /// Inlines a function; the op of its first result gets the origin.
  llvm::Expected<ValueId> addFunction(StringRef text,
                                      ArrayRef<ValueId> operands,
                                      const std::optional<Origin> &origin);
  /// The same constant, marked as a parameter of another module.
  ValueId setOwner(ValueId constant, const Origin &origin);
  /// The indices are into a dimension of `table`.
  void checkIndices(StringRef layer, ValueId indices, ValueId table, size_t dim,
                    bool wraps);
  /// A run fails with `message` unless each of the floats is 1.
  void checkHolds(StringRef layer, ValueId truth, StringRef message);
  std::string claimName(StringRef wanted) { return names.claim(wanted); }
  /// `written` has the new value of each input that the model changes.
  void finish(ArrayRef<ValueId> results, ArrayRef<std::string> resultNames,
              const std::vector<bool> &areBoolean,
              const std::map<int64_t, ValueId> &written);

  llvm::Error prepare(const Config &config, const Backend &backend);
  /// `statistics` and `config` may be null. Returns a copy from just before the
  /// observers were bound, whose values are the exact forms of the result's.
  llvm::Expected<std::unique_ptr<Graph>> convert(const Statistics *statistics,
                                                 const Config *config,
                                                 bool guard, bool refine);
  llvm::Error partition(const xnn::XNNPartitionOptions &options);

  /// A context keeps the data of all constants. This frees those that were made
  /// since this graph was copied, after which neither it nor a later copy can
  /// be used.
  void freeNewConstants();

  llvm::Error save(StringRef path, bool asBytecode);

  ModuleOp getModule() { return *module; }
  const Report &getReport() const { return report; }

private:
  ValueId remember(Value value);
  SmallVector<Value> lookUp(ArrayRef<ValueId> ids) const;
  Location getLocation(StringRef name);
  DictionaryAttr describeTensor(StringRef name, bool isBoolean);

  nn::OriginAttr getOrigin(const Origin &origin);

  std::shared_ptr<MLIRContext> context;
  OwningOpRef<ModuleOp> module;
  OpBuilder builder;
  std::vector<Value> values;
  llvm::StringMap<RankedTensorType> types;
  SmallVector<DictionaryAttr> inputAttributes;
  nn::UniqueNames names;
  Report report;
  /// The names of the blobs that the context had when this graph was copied.
  llvm::StringSet<> inheritedBlobs;
};

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_PYTHON_GRAPH_H
