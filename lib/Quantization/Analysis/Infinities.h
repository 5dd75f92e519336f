//===- Infinities.h - Values that hold infinity on purpose ----------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_INFINITIES_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_INFINITIES_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// Whether `value` is a constant with NaN or infinity.
bool isInfiniteConstant(Value value);

/// Follows such constants through selects, sums, products and data movement, as
/// a mask goes on its way to a softmax. It looks at each block once.
class Infinities {
public:
  bool reach(Value value);

private:
  bool reachResult(Operation &op);

  DenseSet<Block *> visited;
  DenseSet<Operation *> reached;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_INFINITIES_H
