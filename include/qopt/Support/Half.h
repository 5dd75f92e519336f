//===- Half.h - IEEE half precision ---------------------------------------===//
//
// `APFloat` is too slow for whole weights, and the runtime has no LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_HALF_H
#define QOPT_SUPPORT_HALF_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace mlir::qopt {

/// Rounds to the nearest half with ties to even, and saturates. NaN gives the
/// least value.
inline uint16_t narrowToHalf(float value) {
  value = std::min(std::max(-65504.0f, value), 65504.0f);
  float magnitude = std::fabs(value);
  uint32_t bits;
  std::memcpy(&bits, &magnitude, sizeof(bits));
  // A half has 13 bits of fraction less, and an exponent bias of 15, not 127.
  uint32_t half =
      magnitude < 0x1p-14f
          ? static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24f))
          : (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  return static_cast<uint16_t>(half | (std::signbit(value) ? 0x8000 : 0));
}

inline float widenHalf(uint16_t half) {
  uint32_t rest = half & 0x7fff;
  uint32_t bits = (rest << 13) + ((rest >= 0x7c00 ? 224 : 112) << 23);
  float magnitude;
  std::memcpy(&magnitude, &bits, sizeof(magnitude));
  if (rest < 0x400)
    magnitude = static_cast<float>(rest) * 0x1p-24f;
  return half & 0x8000 ? -magnitude : magnitude;
}

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_HALF_H
