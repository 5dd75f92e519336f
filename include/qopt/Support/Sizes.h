//===- Sizes.h - Sizes that may depend on the inputs ----------------------===//
//
// A tensor type with dynamic dimensions says what they are in its encoding: an
// affine map from the module's size symbols to the whole shape. So each type
// knows its own sizes, and no op needs operands for them.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_SIZES_H
#define QOPT_SUPPORT_SIZES_H

#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/ValueRange.h"

namespace mlir::qopt {

/// A number, an expression of size symbols, or unknown. Arithmetic on an
/// unknown size gives an unknown one.
class Size {
public:
  /// `ShapedType::kDynamic` is the unknown size.
  Size(int64_t number = 0) : number(number) {}
  explicit Size(AffineExpr expression);

  bool isStatic() const { return ShapedType::isStatic(number); }
  bool isKnown() const { return isStatic() || expression; }

  /// As a shape holds it.
  int64_t getDim() const { return number; }
  /// Null if the size is unknown.
  AffineExpr getExpr(MLIRContext *context) const;
  /// A map without dimensions, whose one result is the size.
  AffineMap getMap(MLIRContext *context) const;
  /// The size at these values of the symbols; nothing if it has none there.
  std::optional<int64_t> evaluate(ArrayRef<int64_t> symbols) const;

  Size operator+(Size other) const { return apply(AffineExprKind::Add, other); }
  Size operator*(Size other) const { return apply(AffineExprKind::Mul, other); }
  Size operator-(Size other) const { return *this + other * -1; }
  Size apply(AffineExprKind kind, Size other) const;

  /// The same size as a sum of products in a fixed order, with what divides
  /// exactly divided. Sizes that algebra shows to be equal get one spelling.
  Size normalize() const;

  /// Whether the two are known to be equal.
  bool operator==(Size other) const {
    return isKnown() && number == other.number &&
           (expression == other.expression ||
            normalize().expression == other.normalize().expression);
  }
  bool operator!=(Size other) const { return !(*this == other); }

private:
  int64_t number = ShapedType::kDynamic;
  AffineExpr expression;
};

using Sizes = SmallVector<Size, 4>;

/// The least and the greatest value of a size. Arithmetic on it saturates.
struct SizeRange {
  int64_t min = INT64_MIN, max = INT64_MAX;
};

/// Bounds on `size`, given those on each symbol.
SizeRange getRange(Size size, ArrayRef<SizeRange> symbols);

/// `type` is shaped and ranked.
Sizes getSizes(Type type);
inline Sizes getSizes(Value value) { return getSizes(value.getType()); }
inline Sizes getSizes(ArrayRef<int64_t> shape) {
  return {shape.begin(), shape.end()};
}

bool hasKnownSizes(Type type);
SmallVector<int64_t> getDims(ArrayRef<Size> sizes);
Size countElements(ArrayRef<Size> sizes);
RankedTensorType getTensorType(ArrayRef<Size> sizes, Type elementType);

/// The elements of `type` in other sizes. `clone` would keep a stale encoding.
inline RankedTensorType withSizes(Type type, ArrayRef<Size> sizes) {
  return getTensorType(sizes, cast<ShapedType>(type).getElementType());
}

/// The sizes that tensors broadcast to, as in NumPy.
Sizes broadcastSizes(ArrayRef<Size> lhs, ArrayRef<Size> rhs);
Sizes broadcastSizes(ValueRange tensors);

/// `sizes` without `axes`, or with 1 in their place.
Sizes reduceSizes(ArrayRef<Size> sizes, ArrayRef<int64_t> axes, bool keepDims);

/// How many symbols a map or a set needs for these expressions.
unsigned countSymbols(ArrayRef<AffineExpr> expressions);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_SIZES_H
