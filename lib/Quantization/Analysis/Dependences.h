//===- Dependences.h - What each value is computed from -------------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_DEPENDENCES_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_DEPENDENCES_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// Each includes those before it.
enum class Dependence : uint8_t { Constants, Sizes, Data };

/// Looks at each block once, when it is first asked about one of its values.
class Dependences {
public:
  Dependence get(Value value);

private:
  Dependence find(Operation &op);

  DenseSet<Block *> visited;
  DenseMap<Operation *, Dependence> known;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_DEPENDENCES_H
