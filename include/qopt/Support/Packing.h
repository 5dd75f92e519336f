//===- Packing.h - How narrow weights are stored --------------------------===//

#ifndef QOPT_SUPPORT_PACKING_H
#define QOPT_SUPPORT_PACKING_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/bit.h"

#include <vector>

namespace mlir::qopt {

/// What is added to an element of 4 bits, so that it is not negative.
inline constexpr int fourBitOffset = 8;

/// Puts two elements in a byte, the first in its low bits. Each of the `rows`
/// starts a new byte.
inline std::vector<char> packFourBits(ArrayRef<int8_t> values, size_t rows) {
  size_t width = values.size() / rows, packedWidth = (width + 1) / 2;
  std::vector<char> packed(rows * packedWidth);
  for (size_t row = 0; row < rows; ++row) {
    const int8_t *from = &values[row * width];
    char *to = &packed[row * packedWidth];
    auto pack = [](int first, int second) {
      return static_cast<char>((first + fourBitOffset) |
                               (second + fourBitOffset) << 4);
    };
    for (size_t i = 0; i < width / 2; ++i)
      to[i] = pack(from[2 * i], from[2 * i + 1]);
    if (width % 2 != 0)
      to[width / 2] = pack(from[width - 1], 0);
  }
  return packed;
}

inline bool isBrainFloat(float value) {
  return (llvm::bit_cast<uint32_t>(value) & 0xffff) == 0;
}

inline std::vector<uint16_t> packBrainFloats(ArrayRef<float> values) {
  std::vector<uint16_t> packed;
  for (float value : values)
    packed.push_back(llvm::bit_cast<uint32_t>(value) >> 16);
  return packed;
}

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_PACKING_H
