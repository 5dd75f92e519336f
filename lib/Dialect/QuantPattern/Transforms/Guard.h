//===- Guard.h - Values that 8 bits would flatten -------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_GUARD_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_GUARD_H

#include "Activations.h"
#include "Placement.h"

namespace mlir::qopt::quant_pattern {

/// Finds the activations that one static scale would flatten. Where such an
/// input of a layer has uneven channels, it equalizes them by a new op, so
/// observers must then be placed again.
FragileValues findFragileValues(ModuleOp module, Activations &activations);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_GUARD_H
