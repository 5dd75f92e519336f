//===- Extents.h - Where NaN and infinity can be --------------------------===//
//
// Integers hold neither, and XNNPACK's float kernels turn them into ordinary
// numbers on some processors. This forward analysis finds the operands that
// must be checked in each run, which are few: a layer makes finite results of
// finite inputs.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_ANALYSIS_EXTENTS_H
#define QOPT_DIALECT_QUANTPATTERN_ANALYSIS_EXTENTS_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::quant_pattern {

/// What the floats of a value can be. Each includes those before it.
enum class Extent : uint8_t {
  /// Of a size that the model's inputs have no say in, as after a sigmoid. A
  /// product of such values does not overflow.
  Moderate,
  Finite,
  Infinite,
  NaN
};

/// The elements of `use` for which its op gives PyTorch's result, on XNNPACK or
/// else on the host. Nothing if that is all of them, NaN too.
std::optional<Interval> getValidRange(OpOperand &use, bool isDelegated);

/// The extent of each value of a function, or of a module's functions, which
/// share their state, given that `checks` are made.
class Extents {
public:
  /// It follows calls of functions for which `isDelegate` holds. Without that,
  /// it finds no checks, but takes every conv and linear to have one.
  explicit Extents(Operation *root,
                   function_ref<bool(Operation *)> isDelegate = nullptr);

  Extent get(Value value);

  /// The operands that may leave their valid range, in the order they are read.
  llvm::MapVector<OpOperand *, Interval> checks;

private:
  void visit(Block &block, bool isDelegated);
  void visit(Operation &op, bool isDelegated);
  void check(OpOperand &use, bool isDelegated);
  Extent visitRegions(Operation &op);
  Extent findForLayer(Operation *op);
  Extent findForOther(Operation *op);
  Extent multiply(Value lhs, Value rhs);
  Extent divide(Value lhs, Value rhs);
  Extent &getState(Operation *user, SymbolRefAttr name);
  Extent join(ValueRange values);

  function_ref<bool(Operation *)> isDelegate;
  SymbolTableCollection symbols;
  DenseMap<Value, Extent> extents;
  DenseMap<Attribute, Extent> constants;
  /// By the name of its global: the most that any run stores there.
  DenseMap<Attribute, Extent> state;
  bool hasStateGrown = false;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_ANALYSIS_EXTENTS_H
