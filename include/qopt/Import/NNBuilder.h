//===- NNBuilder.h - Build nn ops by their operands -----------------------===//

#ifndef QOPT_IMPORT_NNBUILDER_H
#define QOPT_IMPORT_NNBUILDER_H

#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt {

/// Builds nn ops on tensors of known sizes. It works out their types, computes
/// what is constant, and leaves out what would change nothing.
///
/// It repeats elements as late as it can: an op on the result of `nn.expand`
/// works on the *compact* tensor before that, and is expanded in turn.
class NNBuilder : public ImplicitLocOpBuilder {
public:
  NNBuilder(Location loc, const OpBuilder &builder)
      : ImplicitLocOpBuilder(loc, builder) {}

  template <typename OpT, typename... Args>
  Value makeOf(Type element, const Sizes &sizes, const Args &...args) {
    return fold(OpT::create(*this, getTensor(sizes, element), args...,
                            nn::OriginAttr()));
  }
  /// The result has the elements of `input`.
  template <typename OpT, typename... Args>
  Value make(const Sizes &sizes, Value input, const Args &...args) {
    return makeOf<OpT>(getElementTypeOrSelf(input), sizes, input, args...);
  }

  /// A type whose sizes are in their normal form.
  static RankedTensorType getTensor(Sizes sizes, Type element);

  //===--------------------------------------------------------------------===//
  // Tensors from numbers
  //===--------------------------------------------------------------------===//

  /// These have rank 0.
  Value number(float value);
  Value integer(int64_t value, Type element);
  Value size(Size value);
  /// Counts from 0 in `i64`, along one of `rank` dimensions.
  Value iota(Size count, size_t axis, size_t rank);

  //===--------------------------------------------------------------------===//
  // Elementwise ops
  //===--------------------------------------------------------------------===//

  template <typename OpT, typename... Args>
  Value unary(Value input, const Args &...args) {
    return map(input, [&](ArrayRef<Value> x) {
      return make<OpT>(getSizes(x[0]), x[0], args...);
    });
  }
  template <typename OpT, typename... Args>
  Value binary(Value lhs, Value rhs, const Args &...args) {
    return map({lhs, rhs}, [&](ArrayRef<Value> x) {
      return make<OpT>(broadcastSizes(x), x[0], x[1], args...);
    });
  }
  template <typename OpT>
  Value compare(Value lhs, Value rhs) {
    return map({lhs, rhs}, [&](ArrayRef<Value> x) {
      return makeOf<OpT>(getI8Type(), broadcastSizes(x), x[0], x[1]);
    });
  }
  Value where(Value condition, Value yes, Value no);
  Value logicalNot(Value condition);
  Value convert(Value value, Type element, bool isUnsigned = false);
  /// Squares and cubes become products.
  Value power(Value base, Value exponent);

  /// With `nanAs`, NaN counts as that number.
  Value clamp(Value value, float min, float max, std::optional<float> nanAs);

  /// Whether NaN in each operand gives way to the other operand.
  struct SkipsNaN {
    static SkipsNaN both(bool skips) { return {skips, skips}; }
    bool lhs, rhs;
  };
  /// The maximum, or else the minimum; with a float number, that is a clamp.
  Value extremum(Value lhs, Value rhs, bool isMaximum, SkipsNaN skips = {});

  //===--------------------------------------------------------------------===//
  // Data movement
  //===--------------------------------------------------------------------===//

  /// What `value` repeats, which may have a lower rank; else `value` itself.
  Value getCompact(Value value);
  Value expand(Value value, const Sizes &sizes);
  /// A plain constant for `value`, if a few ops on constants give that; else
  /// `value` itself.
  Value computeConstant(Value value, int depth = 6);
  Value reshape(Value value, const Sizes &sizes);
  /// Puts dimensions of size 1 in front.
  Value withRank(Value value, size_t rank);
  Value permute(Value value, ArrayRef<int64_t> order);
  /// Swaps the last two dimensions.
  Value transpose(Value value);
  Value slice(Value value, ArrayRef<Size> offsets, const Sizes &sizes,
              ArrayRef<int64_t> strides = {});
  Value pad(Value value, ArrayRef<int64_t> before, ArrayRef<int64_t> after,
            float padding);
  Value concat(ValueRange values, int64_t axis);
  /// The elements at `indices`, one tensor for each dimension of `value`. They
  /// have one rank, and broadcast.
  Value index(Value value, ArrayRef<Value> indices);

  //===--------------------------------------------------------------------===//
  // Layers
  //===--------------------------------------------------------------------===//

  /// These keep the dimensions. `axes` ascend.
  Value sum(Value value, ArrayRef<int64_t> axes);
  template <typename OpT>
  Value reduce(Value value, ArrayRef<int64_t> axes) {
    return make<OpT>(reduceSizes(getSizes(value), axes, /*keepDims=*/true),
                     value, axes);
  }

  /// A batched matrix product, as a linear layer where an operand allows it.
  Value matmul(Value lhs, Value rhs);
  Value conv(Value input, Value weight, ArrayRef<Window> windows,
             int64_t groups, bool transposed = false);

  enum class Pool : uint8_t { Max, Average, AverageWithPadding };
  /// Null where an nn pool cannot have these windows. `nanAs` is for a maximum.
  Value pool(Value input, ArrayRef<Window> windows, Pool kind,
             std::optional<float> nanAs = std::nullopt);

private:
  Value fold(Operation *op);
  Value foldWithNaNAs(Operation *op, std::optional<float> nanAs);
  /// Calls `build` on the compact operands.
  Value map(ArrayRef<Value> operands,
            function_ref<Value(ArrayRef<Value>)> build);
};

/// The tensor whose elements `value` has, in the same order.
Value skipReshapes(Value value);

/// The number that a float scalar is, or that every element of a tensor is.
std::optional<float> matchNumber(Value value);
/// The same for integers.
std::optional<int64_t> matchInteger(Value value);

/// The elements of a constant tensor of signed integers.
std::optional<std::vector<int64_t>> readIntegers(Value value);

} // namespace mlir::qopt

#endif // QOPT_IMPORT_NNBUILDER_H
