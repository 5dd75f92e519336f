//===- Operands.h - What a match reads ------------------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_OPERANDS_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_OPERANDS_H

#include "Dependences.h"
#include "Infinities.h"
#include "Matching.h"

namespace mlir::qopt::quant_pattern {

/// The operands that come into a match from outside, by their role.
struct Operands {
  explicit Operands(const Match &match);

  /// Why the match cannot be quantized with any qconfig; empty if it can.
  std::string findObstacle(Dependences &dependences,
                           Infinities &infinities) const;

  /// The float ones that are data.
  SmallVector<OpOperand *> inputs;
  SmallVector<OpOperand *, 1> weights, biases;
  Value result;
};

/// The shape of the scales of a weight. Where groups do not fit it, `spec`
/// becomes int8 by channel and `note` says why.
SmallVector<int64_t> getWeightScaleShape(OpOperand &weight, QuantSpec &spec,
                                         std::string &note);

/// The shape of the scales of a dynamic input that is quantized per token.
SmallVector<int64_t> getTokenScaleShape(OpOperand &input);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_OPERANDS_H
