//===- FloatPanel.h - A panel whose sums are floats -----------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_FLOATPANEL_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_FLOATPANEL_H

#include "GemmKernel.h"
#include "Vectors.h"

namespace qopt_runtime {

/// Two vectors of channels.
static constexpr size_t floatPanelWidth = 2 * lanes;
/// The scales and the biases.
static constexpr size_t floatHeaderBytes = 4 * sizeof(Floats);

/// Fetches the weights that come well after these from memory. Zen 4 streams a
/// third faster into its second cache than into its first.
static inline void prefetchAfter(const char *weights) {
  if constexpr (lanes == 16)
    __builtin_prefetch(weights + 8192, /*rw=*/0, /*locality=*/2);
  else
    __builtin_prefetch(weights + 2048);
}

/// Scales the sums of a row, adds the biases, clamps and stores.
static inline void finishRow(const GemmProblem &p, void *output, size_t panel,
                             size_t row, const Floats (&sums)[2]) {
  const auto *header =
      reinterpret_cast<const Floats *>(p.panels + panel * p.layout.panelBytes);
  for (size_t half = 0, first = panel * floatPanelWidth;
       half < 2 && first < p.outChannels; ++half, first += lanes) {
    Floats result = sums[half] * header[half] + header[2 + half];
    storeFloats(static_cast<float *>(output) + row * p.outChannels + first,
                lesser(splat(p.max), greater(splat(p.min), result)),
                p.outChannels - first);
  }
}

/// From 0 to 15: the weight plus 8.
static inline uint32_t readNibble(const GemmFilters &filters, size_t depth,
                                  size_t channel, size_t k) {
  return static_cast<uint8_t>(
             filters.data[channel * divideUp(depth, 2) + k / 2]) >>
             k % 2 * 4 &
         0xf;
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_FLOATPANEL_H
