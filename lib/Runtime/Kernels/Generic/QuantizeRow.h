//===- QuantizeRow.h - Quantize a row with its own parameters -------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_QUANTIZEROW_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_QUANTIZEROW_H

#include "Gather.h"
#include "Vectors.h"

namespace qopt_runtime {

static inline RowParameters chooseParameters(const float *row, size_t count) {
  Floats lows[2] = {}, highs[2] = {};
  auto include = [&](size_t half, Floats x, Floats y) {
    lows[half] = lesser(lesser(x, y), lows[half]);
    highs[half] = greater(greater(x, y), highs[half]);
  };
  size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    include(0, load(row + i), load(row + i + lanes));
    include(1, load(row + i + 2 * lanes), load(row + i + 3 * lanes));
  }
  for (; i < count; i += lanes)
    include(0, loadFloats(row, i, count), Floats{});
  return chooseParameters(reduce(lesser(lows[0], lows[1]), lesser),
                          reduce(greater(highs[0], highs[1]), greater));
}

/// Writes whole vectors of bytes, to which it adds `Offset`.
template <int8_t Offset>
static RowParameters quantizeToBytes(const float *row, size_t count, char *to) {
  RowParameters chosen = chooseParameters(row, count);
  auto write = [&, factor = 1 / chosen.scale](size_t i, auto read) {
    Ints rounded[4];
    for (size_t j = 0; j < 4; ++j)
      rounded[j] = roundToInts(read(i + j * lanes) * factor);
    store(to + i, narrow(rounded, static_cast<int16_t>(chosen.zero)) ^ Offset);
  };
  size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes)
    write(i, [=](size_t at) { return load(row + at); });
  if (i < count)
    write(i, [=](size_t at) { return loadFloats(row, at, count); });
  return chosen;
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_QUANTIZEROW_H
