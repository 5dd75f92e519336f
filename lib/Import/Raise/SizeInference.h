//===- SizeInference.h - Sizes for the dynamic dimensions of plain IR -----===//

#ifndef QOPT_LIB_IMPORT_RAISE_SIZEINFERENCE_H
#define QOPT_LIB_IMPORT_RAISE_SIZEINFERENCE_H

#include "Symbols.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::qopt {

/// Works out the integers and the tensors' dimensions within one function, as
/// expressions of the dimensions of its arguments.
///
/// Front ends write much arithmetic that only guards against negative sizes,
/// and assert only later that two sizes are equal. So the function is read
/// until it teaches nothing new, and only then rewritten.
class SizeInference {
public:
  SizeInference(Operation *root, Symbols &symbols)
      : root(root), symbols(symbols) {}

  /// Gives the dynamic dimensions of the function's arguments symbols. Without
  /// this call, its signature stays as it is.
  void nameArguments();

  /// Calls `raise` on each op in order, once its sizes are known. Size
  /// arithmetic becomes `nn.size`, assertions on sizes become conditions, and
  /// the signature and what `scf` ops carry get their sizes into their types.
  void rewrite(function_ref<void(Operation *)> raise);

  /// Unknown unless `scalar` follows from the symbols.
  Size get(OpFoldResult scalar) const;
  Sizes getSizes(Value tensor) const;
  void setSizes(Value tensor, const Sizes &sizes) { tensors[tensor] = sizes; }

private:
  void visit(Block &block);
  void visit(Operation *op);
  void visitRegions(Operation *op);
  Size evaluate(Operation *op);
  Size compare(Operation *op);
  Size choose(Size lhs, Size rhs, bool isMaximum);
  Sizes inferSizes(OpResult result);
  Sizes reifySizes(OpResult result);
  void requireLoopsFit(Operation *op);
  void requireOperandsFit(Operation *op);
  /// Returns whether the conditions now cover `condition`.
  bool require(Operation *op, Value condition);
  void requireEqual(Operation *op, Size lhs, Size rhs);

  /// Whether `op` runs whenever the function does.
  bool isUnconditional(Operation *op) const {
    return op->getParentOp() == root && op->getBlock()->isEntryBlock();
  }
  Size takeFromData(Value index);
  void completeSizes(OpResult result);
  void putSizesInType(Value value);

  Operation *root;
  Symbols &symbols;
  DenseMap<Value, Size> scalars;
  DenseMap<Value, Sizes> tensors;
  /// What a loop carries, and gives other sizes from one iteration to the next.
  DenseSet<Value> varying;
  bool hasFoundVarying = false, mayChangeSignature = false;
  DenseSet<Value> takenFromData;
  /// Null until the last reading.
  function_ref<void(Operation *)> onOp;
  SmallVector<Operation *> provenAssertions;
};

/// `value` as a `type` that differs at most in what it says of the sizes.
Value castTo(OpBuilder &builder, Value value, Type type);

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISE_SIZEINFERENCE_H
