//===- Sizes.cpp - Sizes that may depend on the inputs --------------------===//

#include "qopt/Support/Sizes.h"

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;
using namespace mlir::qopt;

Size::Size(AffineExpr expression) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    number = constant.getValue();
  else
    this->expression = expression;
}

AffineExpr Size::getExpr(MLIRContext *context) const {
  return isStatic() ? getAffineConstantExpr(number, context) : expression;
}

AffineMap Size::getMap(MLIRContext *context) const {
  AffineExpr result = getExpr(context);
  return AffineMap::get(0, countSymbols(result), result);
}

static std::optional<int64_t> compute(AffineExprKind kind, int64_t x,
                                      int64_t y) {
  int64_t result = 0;
  if (kind == AffineExprKind::Add)
    return llvm::AddOverflow(x, y, result) ? std::nullopt
                                           : std::optional(result);
  if (kind == AffineExprKind::Mul)
    return llvm::MulOverflow(x, y, result) ? std::nullopt
                                           : std::optional(result);
  if (y <= 0)
    return std::nullopt;
  return kind == AffineExprKind::Mod        ? llvm::mod(x, y)
         : kind == AffineExprKind::FloorDiv ? llvm::divideFloorSigned(x, y)
                                            : llvm::divideCeilSigned(x, y);
}

Size Size::apply(AffineExprKind kind, Size other) const {
  if (!isKnown() || !other.isKnown())
    return ShapedType::kDynamic;
  if (isStatic() && other.isStatic())
    return compute(kind, number, other.number).value_or(ShapedType::kDynamic);
  MLIRContext *context = (isStatic() ? other : *this).expression.getContext();
  return Size(
      getAffineBinaryOpExpr(kind, getExpr(context), other.getExpr(context)));
}

std::optional<int64_t> Size::evaluate(ArrayRef<int64_t> symbols) const {
  if (!expression)
    return isStatic() ? std::optional(number) : std::nullopt;
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbol.getPosition() < symbols.size()
               ? std::optional(symbols[symbol.getPosition()])
               : std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(expression);
  std::optional<int64_t> x = Size(binary.getLHS()).evaluate(symbols);
  std::optional<int64_t> y = Size(binary.getRHS()).evaluate(symbols);
  return x && y ? compute(binary.getKind(), *x, *y) : std::nullopt;
}

Sizes qopt::getSizes(Type type) {
  ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto encoding = tensor
                      ? dyn_cast_if_present<AffineMapAttr>(tensor.getEncoding())
                      : nullptr;
  if (!encoding || encoding.getValue().getNumDims() != 0)
    return getSizes(shape);
  auto sizes = llvm::to_vector_of<Size, 4>(encoding.getValue().getResults());
  bool fits = llvm::all_of_zip(sizes, shape, [](Size size, int64_t dim) {
    return size.getDim() == dim;
  });
  return fits ? sizes : getSizes(shape);
}

bool qopt::hasKnownSizes(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && shaped.hasRank() &&
         (shaped.hasStaticShape() ||
          llvm::all_of(getSizes(type), std::mem_fn(&Size::isKnown)));
}

SmallVector<int64_t> qopt::getDims(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, std::mem_fn(&Size::getDim));
}

Size qopt::countElements(ArrayRef<Size> sizes) {
  return llvm::accumulate(sizes, Size(1), std::multiplies<>());
}

RankedTensorType qopt::getTensorType(ArrayRef<Size> sizes, Type elementType) {
  SmallVector<int64_t> shape = getDims(sizes);
  if (ShapedType::isStaticShape(shape) ||
      !llvm::all_of(sizes, std::mem_fn(&Size::isKnown)))
    return RankedTensorType::get(shape, elementType);
  MLIRContext *context = elementType.getContext();
  auto results = llvm::map_to_vector(
      sizes, [&](Size size) { return size.getExpr(context); });
  return RankedTensorType::get(
      shape, elementType,
      AffineMapAttr::get(
          AffineMap::get(0, countSymbols(results), results, context)));
}

unsigned qopt::countSymbols(ArrayRef<AffineExpr> expressions) {
  unsigned count = 0;
  for (AffineExpr expression : expressions)
    expression.walk([&](AffineExpr part) {
      if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
        count = std::max(count, symbol.getPosition() + 1);
    });
  return count;
}

Sizes qopt::broadcastSizes(ArrayRef<Size> lhs, ArrayRef<Size> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Sizes sizes(lhs);
  for (auto [size, other] : llvm::zip(llvm::reverse(sizes), llvm::reverse(rhs)))
    if (size == 1 || (other != 1 && other.isStatic()))
      size = other;
  return sizes;
}

Sizes qopt::broadcastSizes(ValueRange tensors) {
  Sizes sizes;
  for (Value tensor : tensors)
    sizes = broadcastSizes(sizes, getSizes(tensor));
  return sizes;
}

Sizes qopt::reduceSizes(ArrayRef<Size> sizes, ArrayRef<int64_t> axes,
                        bool keepDims) {
  Sizes reduced;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (bool isAxis = llvm::is_contained(axes, dim); !isAxis || keepDims)
      reduced.push_back(isAxis ? 1 : size);
  return reduced;
}
