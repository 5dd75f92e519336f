//===- Tensor.h - The values that converters work on ----------------------===//
//
// These operations check their operands. One that fails records why in the
// builder and gives some other tensor, as do all that follow. So a converter
// reads like its formula, and needs no test after each step.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_IMPORT_ONNX_BUILDER_TENSOR_H
#define QOPT_LIB_IMPORT_ONNX_BUILDER_TENSOR_H

#include "../Format/DataType.h"
#include "qopt/Support/Sizes.h"

#include "mlir/IR/Value.h"

namespace mlir::qopt::onnx {

class GraphBuilder;
class Operand;

using Axes = SmallVector<int64_t>;

/// An nn value with its ONNX type. An axis may count from the end.
class Tensor {
public:
  Tensor() = default;
  Tensor(GraphBuilder &builder, Value value, DataType type)
      : builder(&builder), value(value), type(type) {}

  explicit operator bool() const { return value != nullptr; }
  GraphBuilder &getBuilder() const { return *builder; }
  Value getValue() const { return value; }
  DataType getType() const { return type; }
  bool isFloat() const { return onnx::isFloat(type); }
  bool isConstant() const;

  int64_t rank() const;
  Sizes sizes() const { return getSizes(value); }
  Size size(int64_t axis) const;
  /// The product of the sizes from `begin` up to `end`.
  Size count(int64_t begin = 0, int64_t end = INT64_MAX) const;
  /// The sizes, with another along `axis`.
  Sizes sizesWith(int64_t axis, Size size) const;
  /// `axis`, counted from the start.
  int64_t findAxis(int64_t axis) const;
  /// The same for several, which then ascend.
  Axes findAxes(ArrayRef<int64_t> axes) const;
  Axes axesFrom(int64_t first) const;
  /// Whether the rank is in this range; fails if not.
  bool checkRank(int64_t min, int64_t max) const;
  bool checkFloat() const;

  //===--------------------------------------------------------------------===//
  // Data movement
  //===--------------------------------------------------------------------===//

  Tensor reshape(const Sizes &sizes) const;
  /// The same tensor, whose sizes must equal these.
  Tensor restate(const Sizes &sizes) const;
  /// The same, but a dynamic size may keep its spelling, which nn's ops allow.
  /// A reshape would keep the transposes around convs from cancelling.
  Tensor fit(const Sizes &sizes) const;
  /// A copy, in sizes that have just been set to its own. Unlike a reshape, it
  /// adds no condition, which would have to hold outside its branch too.
  Tensor copyAs(const Sizes &sizes) const;
  /// Makes one dimension of those from `begin` up to `end`.
  Tensor flatten(int64_t begin = 0, int64_t end = INT64_MAX) const;
  /// Splits a dimension into `count` equal parts.
  Tensor unflatten(int64_t axis, Size count) const;
  Tensor unsqueeze(int64_t axis) const;
  Tensor squeeze(ArrayRef<int64_t> axes) const;
  /// Puts dimensions of size 1 in front.
  Tensor withRank(int64_t rank) const;
  /// All elements, along one of `rank` dimensions.
  Tensor along(int64_t axis, int64_t rank) const;
  Tensor expand(const Sizes &sizes) const;
  Tensor permute(ArrayRef<int64_t> order) const;
  Tensor moveAxis(int64_t from, int64_t to) const;
  Tensor transpose() const { return moveAxis(-1, -2); }
  Tensor flip(int64_t axis) const;
  Tensor slice(int64_t axis, Size start, Size count, int64_t step = 1) const;
  /// One of `count` equal parts.
  Tensor chunk(int64_t axis, int64_t index, int64_t count) const;
  /// One place along `axis`, which the result lacks.
  Tensor pick(int64_t axis, Size place) const;
  /// A negative count cuts elements off.
  Tensor pad(const Sizes &before, const Sizes &after,
             const Operand &fill) const;
  Tensor pad(int64_t axis, Size before, Size after, const Operand &fill) const;
  /// The windows along `axis`, with their elements in a new last dimension.
  Tensor unfold(int64_t axis, int64_t size, int64_t stride,
                int64_t dilation = 1) const;

  /// NumPy's indexing, of the axes from `first` on.
  Tensor index(ArrayRef<Tensor> indices, int64_t first = 0) const;
  /// Replaces what that reads. `reduction` is as in ONNX's scatters.
  Tensor put(ArrayRef<Tensor> indices, const Tensor &updates,
             StringRef reduction = "none") const;
  /// Reads each element from another place along `axis`.
  Tensor gather(int64_t axis, const Tensor &indices) const;

  //===--------------------------------------------------------------------===//
  // Arithmetic
  //===--------------------------------------------------------------------===//

  /// As ONNX's Cast.
  Tensor to(DataType other) const;
  Tensor toFloat() const { return isFloat() ? *this : to(DataType::Float); }
  /// The same numbers, in a type that nn reads rightly.
  Tensor widen() const {
    return type == DataType::UInt8 ? to(DataType::Int32) : *this;
  }
  /// The same bits, under the name of another type.
  Tensor as(DataType other) const { return {*builder, value, other}; }

  /// These keep the dimensions.
  Tensor sum(ArrayRef<int64_t> axes) const;
  Tensor mean(ArrayRef<int64_t> axes) const;
  Tensor product(ArrayRef<int64_t> axes) const;
  Tensor greatest(ArrayRef<int64_t> axes) const;
  Tensor least(ArrayRef<int64_t> axes) const;

  Tensor softmax(int64_t axis) const;
  /// The places of the first `count` elements in sorted order.
  Tensor argsort(int64_t axis, Size count, bool descending) const;

private:
  Tensor like(Value other) const { return {*builder, other, type}; }
  bool hasFailed() const;

  GraphBuilder *builder = nullptr;
  Value value;
  DataType type = DataType::Float;
};

using Tensors = SmallVector<Tensor, 4>;

/// A tensor, or a number that takes the type of the other operand.
class Operand {
public:
  Operand(const Tensor &tensor) : tensor(tensor) {}
  Operand(Size size) : size(size) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T number) : number(static_cast<double>(number)) {}

  const Tensor &getTensor() const { return tensor; }
  Tensor like(const Tensor &other) const;

private:
  Tensor tensor;
  std::optional<Size> size;
  double number = 0;
};

/// Operands broadcast as in NumPy. Integer quotients are truncated.
Tensor operator+(const Tensor &x, const Operand &y);
Tensor operator-(const Tensor &x, const Operand &y);
Tensor operator*(const Tensor &x, const Operand &y);
Tensor operator/(const Tensor &x, const Operand &y);
Tensor operator&(const Tensor &x, const Operand &y);
Tensor operator|(const Tensor &x, const Operand &y);
Tensor operator^(const Tensor &x, const Operand &y);
Tensor operator<(const Tensor &x, const Operand &y);
Tensor operator<=(const Tensor &x, const Operand &y);
Tensor operator>(const Tensor &x, const Operand &y);
Tensor operator>=(const Tensor &x, const Operand &y);
Tensor equal(const Tensor &x, const Operand &y);
Tensor unequal(const Tensor &x, const Operand &y);
Tensor maximum(const Tensor &x, const Operand &y);
Tensor minimum(const Tensor &x, const Operand &y);
Tensor power(const Tensor &x, const Operand &y);
Tensor floorDivide(const Tensor &x, const Operand &y);
Tensor remainder(const Tensor &x, const Operand &y, bool floors = true);
Tensor shift(const Tensor &x, const Operand &y, bool toLeft);
Tensor operator-(const Tensor &x);
Tensor abs(const Tensor &x);
Tensor clamp(const Tensor &x, const Operand &min, const Operand &max);
/// Two numbers give floats.
Tensor where(const Tensor &condition, const Operand &yes, const Operand &no);

/// Fits the tensors to each other, and returns the sizes that they broadcast
/// to.
Sizes align(MutableArrayRef<Tensor> tensors);

Tensor concat(ArrayRef<Tensor> parts, int64_t axis);
Tensor stack(ArrayRef<Tensor> parts, int64_t axis);
/// As in NumPy, of floats. No recipe rounds one that `isExact`.
Tensor matmul(Tensor x, Tensor y, bool isExact = false);
/// `x * transpose(weight)`.
Tensor linear(const Tensor &x, const Tensor &weight);

} // namespace mlir::qopt::onnx

#endif // QOPT_LIB_IMPORT_ONNX_BUILDER_TENSOR_H
