//===- TosaBuilder.h - TOSA's ops on nn's layout --------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOTOSA_TOSABUILDER_H
#define QOPT_LIB_CONVERSION_NNTOTOSA_TOSABUILDER_H

#include "qopt/Import/NNBuilder.h"

namespace mlir::qopt {

/// Builds TOSA's ops, on floats or integers of static shape. It moves their
/// data with nn's ops, which are lowered last.
class TosaBuilder {
public:
  explicit TosaBuilder(NNBuilder &b) : b(b) {}

  /// Whether TOSA could hold the tensors of `op`, and has its windows.
  static bool canHold(Operation *op);

  /// A tensor of one element, as zero points are.
  Value number(double value, Type element);
  Value shape(ArrayRef<int64_t> values);
  Value cast(Value value, Type element);
  Value clamp(Value value, double min, double max, bool ignoresNaN = false);
  Value pad(Value value, ArrayRef<int64_t> before, ArrayRef<int64_t> after,
            double padding);

  /// Is called on a weight in its last layout, with the axis of its channels.
  using MarkWeight = function_ref<void(Value, int32_t)>;

  /// For bytes, both give `i32`. The bias may be null.
  Value matmul(Value lhs, int32_t zeroPoint, Value rhs,
               MarkWeight mark = nullptr);
  Value conv(Value input, int32_t zeroPoint, Value weight, Value bias,
             ArrayRef<Window> windows, int64_t groups,
             MarkWeight mark = nullptr);
  /// Takes one or two spatial dimensions. An average leaves the padding out.
  Value pool(Value input, ArrayRef<Window> windows, bool isMaximum);

private:
  Value fitStrides(Value input, MutableArrayRef<Window> windows);
  Value convByGroups(Value input, int32_t zeroPoint, Value weight, Value bias,
                     ArrayRef<Window> windows, int64_t groups, MarkWeight mark);

  NNBuilder &b;
};

/// Moves each permute within `root` past the ops that work on any layout, until
/// it meets another.
void sinkPermutes(Operation *root);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_NNTOTOSA_TOSABUILDER_H
