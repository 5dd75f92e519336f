//===- Observer.h - Streaming statistics of a value -----------------------===//

#ifndef QOPT_LIB_RUNTIME_OBSERVER_H
#define QOPT_LIB_RUNTIME_OBSERVER_H

#include "qopt/Runtime/Runtime.h"

#include <vector>

namespace qopt_runtime {

/// A range and a histogram, in memory that does not grow with the data.
struct Observer {
  explicit Observer(float rate) : rate(rate) {}

  /// Returns false if a value is NaN or infinite. The values are then counted,
  /// but do not widen the range.
  bool observe(const void *floats, size_t count);

  float min = 0, max = 0;
  float rate, averageMin = 0, averageMax = 0;
  bool sawData = false;
  std::vector<uint64_t> histogram = std::vector<uint64_t>(QoptHistogramBins);
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_OBSERVER_H
