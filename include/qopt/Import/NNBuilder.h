//===- NNBuilder.h - Build nn ops by their operands -----------------------===//

#ifndef QOPT_IMPORT_NNBUILDER_H
#define QOPT_IMPORT_NNBUILDER_H

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt {

/// Builds nn ops on float tensors of static shape. It works out their types,
/// computes what is constant, and leaves out what would change nothing.
class NNBuilder : public ImplicitLocOpBuilder {
public:
  NNBuilder(Location loc, const OpBuilder &builder)
      : ImplicitLocOpBuilder(loc, builder) {}

  template <typename OpT, typename... Args>
  Value make(ArrayRef<int64_t> shape, const Args &...args) {
    return fold(OpT::create(*this, RankedTensorType::get(shape, getF32Type()),
                            args..., nn::OriginAttr()));
  }

  template <typename OpT>
  Value binary(Value lhs, Value rhs) {
    return fold(OpT::create(*this, lhs, rhs, nn::OriginAttr()));
  }

  Value number(float value);
  /// Applies `function` to each element; null unless `value` is a constant.
  Value mapConstant(Value value, float (*function)(float));

  Value reshape(Value value, ArrayRef<int64_t> shape);
  Value permute(Value value, ArrayRef<int64_t> order);
  Value slice(Value value, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape,
              ArrayRef<int64_t> strides = {});
  Value pad(Value value, ArrayRef<int64_t> before, ArrayRef<int64_t> after,
            float padding);

  /// With `nanAs`, NaN counts as that number.
  Value clamp(Value value, float min, float max, std::optional<float> nanAs);

  /// Whether NaN in each operand gives way to the other operand.
  struct SkipsNaN {
    static SkipsNaN both(bool skips) { return {skips, skips}; }
    bool lhs, rhs;
  };
  /// The maximum, or else the minimum; with a number, that is a clamp.
  Value extremum(Value lhs, Value rhs, bool isMaximum, SkipsNaN skips);
  /// Keeps the dimensions.
  Value sum(Value value, ArrayRef<int64_t> axes);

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
};

/// The number that a float scalar is, or that every element of a tensor is.
std::optional<float> matchNumber(Value value);

} // namespace mlir::qopt

#endif // QOPT_IMPORT_NNBUILDER_H
