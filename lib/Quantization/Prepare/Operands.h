//===- Operands.h - What a fused group reads and makes --------------------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_OPERANDS_H
#define QOPT_LIB_QUANTIZATION_PREPARE_OPERANDS_H

#include "Quantization/Analysis/Dependences.h"
#include "Quantization/Analysis/Infinities.h"

#include "qopt/Config/Backend.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::qopt::quant_pattern {

/// Finds the backend's pattern of a fused group.
class PatternTable {
public:
  explicit PatternTable(const Backend &backend);

  /// Null if there is none.
  const QuantPattern *lookUp(FusedOp fused) const {
    return patterns.lookup(fused.getPattern().value_or(""));
  }

private:
  llvm::StringMap<const QuantPattern *> patterns;
};

/// The operands that come into a fused group from outside, by their role.
struct Operands {
  Operands(FusedOp fused, const QuantPattern &pattern);

  /// Why the group cannot be quantized with any qconfig; empty if it can.
  std::string findObstacle(Dependences &dependences,
                           Infinities &infinities) const;

  /// The float ones that are data.
  SmallVector<OpOperand *> inputs;
  SmallVector<OpOperand *, 1> weights, biases;
  /// The result of the group that is quantized.
  Value result;
};

/// The shape of the scales of a weight. Where groups do not fit it, `spec`
/// becomes int8 by channel and `note` says why.
SmallVector<int64_t> getWeightScaleShape(OpOperand &weight, QuantSpec &spec,
                                         std::string &note);

/// The shape of the scales of a dynamic input that is quantized per token.
SmallVector<int64_t> getTokenScaleShape(OpOperand &input, bool perPixel);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_OPERANDS_H
