//===- ModelBuilder.h - Build a model for a front end ---------------------===//

#ifndef QOPT_IMPORT_MODELBUILDER_H
#define QOPT_IMPORT_MODELBUILDER_H

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

#include <map>

namespace mlir::qopt {

/// Fills an empty module with a function for each entry, op by op. Each op is
/// verified as it is added, so that a front end can name what it cannot import.
class ModelBuilder {
public:
  explicit ModelBuilder(ModuleOp module);

  /// What follows goes into this function, until `finish`. Only the entries of
  /// a model with several are `isMarked`.
  void beginEntry(StringRef name, bool isMarked);

  void setSymbols(ArrayRef<nn::SymbolAttr> symbols);

  /// The sizes must make `expression` 0, or else not negative.
  struct Condition {
    AffineExpr expression;
    bool isEquality;
    /// How errors state it.
    std::string text;
  };
  /// These two may also be called after `finish`.
  void setConditions(ArrayRef<Condition> conditions);
  void setSource(StringRef fingerprint);

  /// What the integers of an input or an output stand for.
  enum class Bytes : uint8_t { Signed, Booleans, Unsigned };

  Value addInput(RankedTensorType type, StringRef name, Bytes bytes);
  Value addConstant(TypedAttr value, StringRef name);
  /// The same data, for another entry or region.
  Value copyConstant(Value constant);
  Value addSize(Size size);
  void setSize(StringRef layer, unsigned symbol, Value count);
  /// Returns the state's value at the start of a run. Entries share a name's.
  Value addState(ElementsAttr initial, StringRef name);
  void storeState(StringRef name, Value value);

  /// Fails, and adds nothing, if the op does not verify. With an `origin`, the
  /// op has a row in the report.
  llvm::Expected<Operation *> addOp(StringRef name, ValueRange operands,
                                    ArrayRef<NamedAttribute> attributes,
                                    TypeRange types, nn::OriginAttr origin);

  /// Each begins an op and its first region, and returns that's arguments. A
  /// condition is a tensor of one boolean, and the first argument of a `for` a
  /// tensor with the number of the iteration.
  void beginIf(Value condition, TypeRange results);
  SmallVector<Value> beginFor(Size count, ValueRange carried);
  SmallVector<Value> beginWhile(ValueRange carried);
  /// Returns the arguments of the next region, or after the last the op's
  /// results. The first region of a `while` gives only its condition.
  SmallVector<Value> endRegion(ValueRange results);

  /// The same constant, marked as a parameter of another module.
  Value setOwner(Value constant, nn::OriginAttr owner);

  /// A run fails unless the indices lie within a dimension of `table`.
  void checkIndices(StringRef layer, Value indices, Value table, size_t dim,
                    bool wraps);
  /// A run fails with `message` unless each of the floats is 1.
  void checkHolds(StringRef layer, Value truth, StringRef message);

  /// `wanted`, or if that is taken, a name that starts with it.
  std::string claimName(StringRef wanted) { return names.claim(wanted); }

  struct Output {
    Value value;
    std::string name;
    Bytes bytes;
  };
  /// `written` has the new value of each input that the model changes.
  void finish(ArrayRef<Output> outputs,
              const std::map<int64_t, Value> &written);

private:
  Location getLocation(StringRef name);
  DictionaryAttr describeTensor(StringRef name, Bytes bytes);
  Value extractCondition(Value condition);

  ModuleOp module;
  OpBuilder builder;
  func::FuncOp entry;
  SmallVector<DictionaryAttr> inputAttributes;
  DenseSet<Attribute> states;
  nn::UniqueNames names;
};

} // namespace mlir::qopt

#endif // QOPT_IMPORT_MODELBUILDER_H
