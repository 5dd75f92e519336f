//===- Observer.h - Streaming statistics of a value -----------------------===//

#ifndef QOPT_LIB_RUNTIME_OBSERVER_H
#define QOPT_LIB_RUNTIME_OBSERVER_H

#include "qopt/Runtime/Internal.h"

namespace qopt_runtime {

/// A range and a histogram, in memory that does not grow with the data.
struct Observer : Observation {
  Observer(const std::string &name, float rate) : Observation{name} {
    this->rate = rate;
  }

  /// Returns false if a value is NaN or infinite. The values are then counted,
  /// but do not widen the range.
  bool observe(const void *floats, size_t count);

  bool sawData = false;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_OBSERVER_H
