//===- Observer.cpp - Streaming statistics of a value ---------------------===//

#include "Observer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace qopt_runtime;

static float toFloat(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

bool Observer::observe(const void *floats, size_t count) {
  // Floats of one sign order as their bits do, with NaN beyond infinity.
  const auto *bits = static_cast<const uint32_t *>(floats);
  uint32_t least = 0x80000000;
  int32_t greatest = 0;
  for (size_t i = 0; i < count; ++i) {
    least = std::max(least, bits[i]);
    greatest = std::max(greatest, static_cast<int32_t>(bits[i]));
  }
  if (!std::isfinite(toFloat(least)) || !std::isfinite(toFloat(greatest)))
    return false;

  min = std::min(min, toFloat(least));
  max = std::max(max, toFloat(greatest));
  for (size_t i = 0; i < count; ++i)
    ++histogram[bits[i] >> 16];
  return true;
}
