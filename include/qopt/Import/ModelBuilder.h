//===- ModelBuilder.h - Build a model for a front end ---------------------===//

#ifndef QOPT_IMPORT_MODELBUILDER_H
#define QOPT_IMPORT_MODELBUILDER_H

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"

#include "mlir/IR/Builders.h"

#include <map>

namespace mlir::qopt {

/// Fills an empty module with the function `@main`, op by op. Each op is
/// verified as it is added, so that a front end can name what it cannot import.
class ModelBuilder {
public:
  explicit ModelBuilder(ModuleOp module);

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

  Value addInput(RankedTensorType type, StringRef name, bool isBoolean);
  Value addConstant(TypedAttr value, StringRef name);
  Value addSize(Size size);
  /// Returns the state's value at the start of a run.
  Value addState(ElementsAttr initial, StringRef name);
  void storeState(StringRef name, Value value);

  /// Fails, and adds nothing, if the op does not verify. With an `origin`, the
  /// op has a row in the report.
  llvm::Expected<Operation *> addOp(StringRef name, ValueRange operands,
                                    ArrayRef<NamedAttribute> attributes,
                                    TypeRange types, nn::OriginAttr origin);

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
    bool isBoolean;
  };
  /// `written` has the new value of each input that the model changes.
  void finish(ArrayRef<Output> outputs,
              const std::map<int64_t, Value> &written);

private:
  Location getLocation(StringRef name);
  DictionaryAttr describeTensor(StringRef name, bool isBoolean);

  ModuleOp module;
  OpBuilder builder;
  SmallVector<DictionaryAttr> inputAttributes;
  nn::UniqueNames names;
};

} // namespace mlir::qopt

#endif // QOPT_IMPORT_MODELBUILDER_H
