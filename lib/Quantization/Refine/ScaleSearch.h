//===- ScaleSearch.h - The scales of narrow weights -----------------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_SCALESEARCH_H
#define QOPT_LIB_QUANTIZATION_REFINE_SCALESEARCH_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

namespace mlir::qopt::quant_pattern {

/// Replaces the symmetric scale of each block, whose elements have `ranges`, by
/// one with a smaller squared error if it finds one. A block that already lies
/// on a grid keeps its values.
llvm::Error searchScales(ElementsAttr weight, StorageAttr storage,
                         ArrayRef<Interval> ranges, bool inBFloat16,
                         BlockQParams &params);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_SCALESEARCH_H
