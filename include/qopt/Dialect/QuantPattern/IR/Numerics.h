//===- Numerics.h - Quantization at compile time --------------------------===//
//
// The arithmetic of quant_pattern's ops, for values that are known while
// compiling. `--convert-quant-pattern-to-linalg` emits the same for the rest.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_NUMERICS_H
#define QOPT_DIALECT_QUANTPATTERN_IR_NUMERICS_H

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "llvm/Support/Error.h"

#include <cmath>
#include <limits>
#include <vector>

namespace mlir::qopt::quant_pattern {

inline constexpr float minScale = std::numeric_limits<float>::min();
/// The scale of values that are all zero.
inline constexpr float scaleOfZeros = std::numeric_limits<float>::epsilon();

/// A range of real values, which always includes zero.
struct Interval {
  float min = 0;
  float max = 0;

  void include(Interval other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

struct QParams {
  float scale = 1;
  int32_t zeroPoint = 0;
};

/// The middle of the storage's range: the zero point of symmetric parameters.
int32_t getSymmetricZeroPoint(StorageAttr storage);

/// How many steps lie between the symmetric zero point and the nearer end.
int32_t getSymmetricSteps(StorageAttr storage);

/// The greatest power of two by which the storage's values stay within a byte.
/// A static layer's weights are multiplied by it, which makes the unit of its
/// integer bias that much finer.
int8_t getHeadroom(StorageAttr storage);

/// What `choose_qparams` gives for a block with the finite range `range`.
/// For f16, the scale is 1 unless that would overflow.
QParams chooseQParams(Interval range, StorageAttr storage, bool symmetric,
                      float leastScale = 0);

/// The `quant_pattern.min_scale` of `observer`, or else 0.
float getMinScale(ObserverOp observer);

/// The least bfloat16 that is not below the positive `scale`, which is how
/// the scales of groups are stored.
float roundUpToBFloat16(float scale);

/// Constant scales and zero points, one of each for every block of a tensor.
struct BlockQParams {
  /// Reads the operands of a `quantize` or `dequantize`, and checks that the
  /// scales are positive and normal and the zero points within `storage`.
  static llvm::Expected<BlockQParams> read(Value scale, Value zeroPoint,
                                           StorageAttr storage);

  SmallVector<int64_t> shape;
  std::vector<float> scales;
  std::vector<int32_t> zeroPoints;
};

/// Widens `ranges`, one for each block of `blockShape`, to cover the float
/// tensor `data`. Fails if that holds NaN or infinity.
llvm::Error includeBlockRanges(ElementsAttr data, ArrayRef<int64_t> blockShape,
                               MutableArrayRef<Interval> ranges);

/// Whether `value` is a constant, or one that is quantized or dequantized. Its
/// observer need not be bound yet.
bool isConstantData(Value value);

/// The observer of `op`, if that needs statistics of the op's input.
ObserverOp getCalibratedObserver(QuantizeOp op, SymbolTableCollection &symbols);

/// The float value from which `choose_qparams`, `quantize` and `op` compute
/// the result of `op`; null if they are no such chain.
Value getDynamicSource(DequantizeOp op);

/// The elements of a value that `isConstantData`. Fails if they depend on an
/// observer, or if a constant's data is missing.
llvm::Expected<ElementsAttr> evaluateConstantData(Value value);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_IR_NUMERICS_H
