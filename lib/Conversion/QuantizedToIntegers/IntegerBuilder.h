//===- IntegerBuilder.h - The integer ops that nn lacks -------------------===//

#ifndef QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_INTEGERBUILDER_H
#define QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_INTEGERBUILDER_H

#include "qopt/Import/NNBuilder.h"

namespace mlir::qopt {

/// The discardable attribute that holds the `!quant` type of an op's result.
inline constexpr StringRef encodingName = "qopt.encoding";

/// `multiplier * 2^-shift`, as TOSA defines it.
struct FixedPoint {
  /// Nothing if `factor` is too large.
  static std::optional<FixedPoint> approximate(double factor);

  int32_t multiplier;
  int8_t shift;
};

/// Subtracts a zero point, multiplies and rounds. That gives `i32`, or with
/// `toBytes` an `i8`, which gets a zero point and is clamped.
struct Rescaling {
  int32_t inputZeroPoint = 0;
  /// One, or one for each place along `axis`.
  SmallVector<FixedPoint> factors;
  int64_t axis = 0;
  bool toBytes = false;
  int32_t zeroPoint = 0, min = INT8_MIN, max = INT8_MAX;
};

/// A constant of `i8` without a zero point, with the output channels first.
struct IntegerWeight {
  /// Gives `moved`, which has those channels along `axis`, its encoding.
  Value mark(Value moved, int32_t axis) const;

  Value bytes;
  /// Empty unless encodings are kept.
  SmallVector<double> scales = {};
};

/// Builds in one of upstream's dialects. Tensors have nn's layout.
class IntegerBuilder {
public:
  virtual ~IntegerBuilder() = default;

  virtual bool canLower(Operation *op) const = 0;
  /// Whether it takes a layer whose input's parameters are chosen in each run,
  /// or whose weight has a scale for each group.
  virtual bool takesDynamicLayers() const = 0;

  /// Both give `i32`. `bias` is null, or has an `i32` for each channel.
  virtual Value multiply(NNBuilder &b, Value input, int32_t zeroPoint,
                         const IntegerWeight &weight, Value bias) const = 0;
  virtual Value convolve(NNBuilder &b, Value input, int32_t zeroPoint,
                         const IntegerWeight &weight, Value bias,
                         ArrayRef<Window> windows, int64_t groups) const = 0;

  virtual Value rescale(NNBuilder &b, Value input,
                        const Rescaling &how) const = 0;
  virtual Value maxPool(NNBuilder &b, Value bytes,
                        ArrayRef<Window> windows) const = 0;
  virtual Value pad(NNBuilder &b, Value bytes, ArrayRef<int64_t> before,
                    ArrayRef<int64_t> after, int32_t padding) const = 0;
  /// `table` has the results for -128 to 127.
  virtual Value lookUp(NNBuilder &b, Value bytes, Value table) const = 0;
};

/// Rewrites the ops between q/dq ops that `builder` can compute in integers.
void lowerToIntegers(ModuleOp module, const IntegerBuilder &builder,
                     bool keepsEncodings);

/// The sizes of a window's results over `input`, with `channels` of them.
Sizes slideWindows(Value input, Size channels, ArrayRef<Window> windows);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_QUANTIZEDTOINTEGERS_INTEGERBUILDER_H
