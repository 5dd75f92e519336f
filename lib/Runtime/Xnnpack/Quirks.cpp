//===- Quirks.cpp - Steer around XNNPACK's faults here --------------------===//

#include "Quirks.h"

#include "qopt/Target/Quirks.h"

#include <cpuinfo.h>

using namespace mlir::qopt;

static constexpr const Quirks &quirks = getQuirks(hostArchitecture);

bool qopt_runtime::hasInt8Mean(bool isLong) {
  if (isLong && quirks.maxAdjacentInMean != INT64_MAX)
    return false;
  return hostArchitecture != Architecture::X86 ||
         (cpuinfo_initialize() && cpuinfo_has_x86_ssse3());
}

std::vector<int8_t> qopt_runtime::separatePairs(const int8_t *weights,
                                                size_t count, size_t depth) {
  std::vector<int8_t> copy;
  if (quirks.reachOfPairs == 0 ||
      (cpuinfo_initialize() && cpuinfo_has_arm_neon_dot()))
    return copy;
  for (size_t first = 0; first < count; first += depth) {
    for (size_t i = first, reach = first; i < first + depth; ++i) {
      if (weights[i] != INT8_MIN)
        continue;
      if (i >= reach) {
        reach = i + quirks.reachOfPairs;
        continue;
      }
      if (copy.empty())
        copy.assign(weights, weights + count);
      ++copy[i];
    }
  }
  return copy;
}
