//===- Observer.h - Streaming statistics of a value -----------------------===//

#ifndef QOPT_RUNTIME_OBSERVER_H
#define QOPT_RUNTIME_OBSERVER_H

#include "qopt/Runtime/Internal.h"

namespace qopt_runtime {

/// A range and a histogram, in memory that does not grow with the data.
struct QOPT_API Observer : Observation {
  Observer(const std::string &name, float rate) {
    this->name = name;
    this->rate = rate;
  }

  /// Drops what a run that failed has seen, since its batch may come again.
  void beginRun() { sightings.clear(); }

  /// Returns false if a value is NaN or infinite, but with `skipsInfinity` only
  /// leaves out a tensor with infinity. The values take turns among `width`
  /// channels, `run` of them at a time.
  bool observe(const float *values, size_t count, size_t width, size_t run,
               bool skipsInfinity);

  /// Adds what this run has seen to the observation.
  void commitRun();

private:
  /// One tensor.
  struct Sighting {
    float least = 0, greatest = 0;
    std::vector<std::pair<uint16_t, uint64_t>> counts;
    std::vector<Channel> channels;
    uint64_t channelCount = 0;
  };

  std::vector<Sighting> sightings;
  bool sawData = false;
};

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_OBSERVER_H
