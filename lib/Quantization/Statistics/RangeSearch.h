//===- RangeSearch.h - The range of least error ---------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_STATISTICS_RANGESEARCH_H
#define QOPT_LIB_QUANTIZATION_STATISTICS_RANGESEARCH_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Statistics.h"

namespace mlir::qopt::quant_pattern {

/// The range that makes the squared error of the observed values least, where a
/// narrower range clips more but rounds more finely.
Interval findLeastErrorRange(const ValueStatistics &statistics,
                             StorageAttr storage, bool symmetric);

/// The range that leaves out `100 - percentile` percent of the observed values
/// on each side.
Interval findPercentileRange(const ValueStatistics &statistics,
                             float percentile);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_STATISTICS_RANGESEARCH_H
