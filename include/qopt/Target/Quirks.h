//===- Quirks.h - What differs in XNNPACK between architectures -----------===//
//
// A plan allows for the quirks of all of them, and the runtime steers around
// those of its own. So this uses no LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TARGET_QUIRKS_H
#define QOPT_TARGET_QUIRKS_H

#include "qopt/Target/Target.h"

#include <vector>

namespace mlir::qopt {

struct Quirks {
  /// Whether an int8 mean between these shapes could be wrong. A dynamic size
  /// is negative.
  bool mayWrapInMean(const std::vector<int64_t> &input,
                     const std::vector<int64_t> &result) const {
    int64_t run = 1;
    for (auto from = input.rbegin(), to = result.rbegin();
         from != input.rend() && to != result.rend() && (*to == 1 || *to < 0);
         ++from, ++to) {
      // A dynamic size that is not reduced may yet be 1.
      if (*to < 0)
        continue;
      if (*from < 0 || __builtin_mul_overflow(run, *from, &run))
        return maxAdjacentInMean != INT64_MAX;
    }
    return run > maxAdjacentInMean;
  }

  /// The int8 mean wraps around in a sum of more adjacent elements.
  int64_t maxAdjacentInMean = INT64_MAX;
  /// Without the dot product instruction, the GEMM kernels add two products in
  /// 16 bits. The two weights lie within so many neighbours.
  size_t reachOfPairs = 0;
};

/// With SSSE3, each of 16 sums in 16 bits holds 256 bytes.
inline constexpr Quirks x86Quirks{/*maxAdjacentInMean=*/4096};
inline constexpr Quirks aarch64Quirks{/*maxAdjacentInMean=*/INT64_MAX,
                                      /*reachOfPairs=*/16};

constexpr const Quirks &getQuirks(Architecture architecture) {
  return architecture == Architecture::X86 ? x86Quirks : aarch64Quirks;
}

} // namespace mlir::qopt

#endif // QOPT_TARGET_QUIRKS_H
