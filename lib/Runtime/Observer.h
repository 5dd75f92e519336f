//===- Observer.h - Streaming statistics of a value -----------------------===//

#ifndef QOPT_LIB_RUNTIME_OBSERVER_H
#define QOPT_LIB_RUNTIME_OBSERVER_H

#include "qopt/Runtime/Internal.h"

namespace qopt_runtime {

/// A range and a histogram, in memory that does not grow with the data.
struct Observer : Observation {
  Observer(const std::string &name, float rate) {
    this->name = name;
    this->rate = rate;
  }

  /// Returns false if a value is NaN or infinite. The values are then counted,
  /// but do not widen the range.
  bool observe(const void *floats, size_t count);

  /// The values take turns among `width` channels, `run` of them at a time.
  void observeChannels(const float *values, size_t count, size_t width,
                       size_t run);

  bool sawData = false;
  /// The least, the greatest, the sum and the sum of squares of each column.
  std::vector<float> columns;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_OBSERVER_H
