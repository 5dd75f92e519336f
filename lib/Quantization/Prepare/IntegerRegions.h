//===- IntegerRegions.h - Cheap ops between static layers -----------------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_INTEGERREGIONS_H
#define QOPT_LIB_QUANTIZATION_PREPARE_INTEGERREGIONS_H

#include "ChoosePrecisions.h"

namespace mlir::qopt::quant_pattern {

/// Takes back the rounding that does not pay, unless it is forced. Returns the
/// groups that it has removed from `precisions`, each with the reason.
DenseMap<Operation *, StringRef>
keepIntegersBetweenLayers(Precisions &precisions);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_INTEGERREGIONS_H
