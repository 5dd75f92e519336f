//===- Quirks.h - Steer around XNNPACK's faults on this processor ---------===//

#ifndef QOPT_LIB_RUNTIME_XNNPACK_QUIRKS_H
#define QOPT_LIB_RUNTIME_XNNPACK_QUIRKS_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qopt_runtime {

/// Whether XNNPACK has an int8 mean for this processor, and gets it right. With
/// `isLong`, the mean may wrap around on some architecture.
bool hasInt8Mean(bool isLong);

/// Two products of -128 by -128 overflow where a kernel adds them in 16 bits.
/// If that could happen here, this gives a copy of the `count` weights in which
/// the second of each such pair is -127. Else it gives none. A kernel pairs
/// only weights within one run of `depth`.
std::vector<int8_t> separatePairs(const int8_t *weights, size_t count,
                                  size_t depth);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_XNNPACK_QUIRKS_H
