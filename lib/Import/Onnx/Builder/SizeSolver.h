//===- SizeSolver.h - What is known of the sizes --------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_BUILDER_SIZESOLVER_H
#define QOPT_LIB_IMPORT_ONNX_BUILDER_SIZESOLVER_H

#include "../../Raise/Symbols.h"

#include "llvm/ADT/DenseSet.h"

namespace mlir::qopt::onnx {

class GraphBuilder;

/// Sizes are spelled with sums, products and quotients alone. What needs a
/// comparison is settled by the sizes' ranges, or else written with a quotient
/// that is 0 or 1.
class SizeSolver {
public:
  SizeSolver(GraphBuilder &builder, Symbols &symbols, bool hasExamples)
      : b(builder), symbols(symbols), hasExamples(hasExamples) {}

  Size resolve(Size size) const { return symbols.resolve(size); }
  SizeRange getRange(Size size) const;
  /// At the example inputs, if they tell.
  std::optional<int64_t> getExample(Size size) const;
  /// Records that a tensor has this size, which thus is not negative.
  void noteDimension(Size size);

  /// These give 1 or 0.
  Size isNatural(Size size);
  Size isZero(Size size);
  /// Whether `truth` came from `isZero`.
  bool isEquality(Size truth) const;

  Size maximum(Size x, Size y);
  Size minimum(Size x, Size y);

  /// A run fails unless these hold. They return whether they can.
  bool requireEqual(Size x, Size y);
  bool requireAtMost(Size x, Size y);

  /// The size that the two broadcast to. A dynamic one counts as 1 only if its
  /// example shows that it must.
  std::optional<Size> broadcast(Size x, Size y);

  /// Holds `size` to its example. Otherwise it fails, and gives 1.
  int64_t fix(Size size, StringRef what);

  /// A size that is read from `scalar`, an `i64`, in each run.
  Size takeFromData(Value scalar, std::optional<int64_t> example,
                    bool isDimension);
  /// A size that each branch of an `if` must `set`.
  Size addFromData(std::optional<int64_t> example, bool isDimension);
  void set(Size symbol, Value scalar);
  /// The data that `size` is read from.
  SmallVector<Value> findData(Size size) const;

  /// Whether algebra on `size` could take too long.
  static bool isTooLong(Size size, int maxTerms = 200);

private:
  bool require(Size size, bool isEquality);
  Size shorten(Size size);

  GraphBuilder &b;
  Symbols &symbols;
  bool hasExamples;
  DenseSet<AffineExpr> dimensions;
  /// For each result of `isZero` and `isNatural`, its argument.
  DenseMap<AffineExpr, Size> zeroTests, signTests;
  DenseMap<unsigned, Value> data;
  SmallVector<unsigned> withoutExample;
};

inline Size floorDivide(Size x, Size y) {
  return x.apply(AffineExprKind::FloorDiv, y).normalize();
}
inline Size ceilDivide(Size x, Size y) { return floorDivide(x + y - 1, y); }

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_BUILDER_SIZESOLVER_H
