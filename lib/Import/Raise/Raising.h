//===- Raising.h - The steps of --raise-to-nn -----------------------------===//

#ifndef QOPT_LIB_IMPORT_RAISE_RAISING_H
#define QOPT_LIB_IMPORT_RAISE_RAISING_H

#include "RaisedValues.h"

#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Replaces loads of immutable globals by constants, and inlines the calls that
/// would hide a layer's activation, its weight or its sizes. Returns whether
/// anything has changed.
bool exposeLayers(ModuleOp module);

/// Builds the nn form of one op.
struct Raiser : NNBuilder {
  Raiser(Location loc, const OpBuilder &builder, RaisedValues &values)
      : NNBuilder(loc, builder), values(values) {}

  /// The nn form of a tensor that `RaisedValues::check` accepts.
  Value read(Value tensor);
  /// That of any tensor or scalar from outside the op.
  llvm::Expected<Value> tryToRead(Value value);

  RaisedValues &values;
  /// Whether what has been built is only close to what the op computes.
  bool isApproximate = false;
  /// The indices that the op asserts to lie below a size.
  SmallVector<std::pair<Value, Size>> checks;
  /// The booleans that it asserts otherwise, with the message.
  SmallVector<std::pair<Value, StringAttr>> assertions;
};

// Each gives the nn form of the op's `result`, or says why it cannot. What it
// has built by then is left unused.
llvm::Expected<Value> raiseLinalg(Raiser &b, OpResult result);
llvm::Expected<Value> raiseTensor(Raiser &b, OpResult result);
llvm::Expected<Value> raiseTosa(Raiser &b, OpResult result);
llvm::Expected<Value> raiseElementwise(Raiser &b, OpResult result);

/// Computes on the tensors `x` what `op`, of `arith` or `math`, computes on its
/// operands. Null if nn has nothing for it.
Value raiseArithmetic(Raiser &b, Operation *op, ArrayRef<Value> x);

/// Computes on whole tensors what the body of a linalg op does on scalars. All
/// tensors have one dimension for each of some loops, or none at all.
class BodyRaiser {
public:
  /// `loops` has the loop of each dimension, if any.
  BodyRaiser(Raiser &b, Block &body, ArrayRef<std::optional<unsigned>> loops,
             const Sizes &sizes)
      : b(b), body(body), loops(loops), sizes(sizes) {}

  void bind(BlockArgument element, Value tensor) { tensors[element] = tensor; }
  llvm::Expected<Value> raise(Value scalar);
  /// Fails unless the body's only side effects are assertions.
  llvm::Error raiseChecks();

private:
  llvm::Expected<Value> raise(Operation *op);
  Value skipBroadcastGuard(Value index);
  bool isKnownToHold(Value condition);

  Raiser &b;
  Block &body;
  ArrayRef<std::optional<unsigned>> loops;
  const Sizes &sizes;
  DenseMap<Value, Value> tensors;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISE_RAISING_H
