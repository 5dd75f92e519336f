//===- VnniWinograd.cpp - Winograd's method with AVX-512 VNNI -------------===//

#include "VnniTile.h"
#include "Winograd.h"

using namespace qopt_runtime;
using winograd::planes;

namespace {
struct Vnni {
  using Words = int16_t __attribute__((vector_size(vnni::vectorBytes)));
  using Sums = vnni::Sums;
  using Panel = vnni::Panel;
  static constexpr size_t words = 32, panelWidth = vnni::panelWidth,
                          vectors = 4, headerBytes = sizeof(vnni::PanelHeader);
  /// One plane of a slice's transformed weights stays in the first cache.
  static constexpr size_t channelsOfSlice = 128;

  static Words load(const int8_t *from) {
    return Words(_mm512_cvtepi8_epi16(
        _mm256_loadu_si256(reinterpret_cast<const __m256i *>(from))));
  }

  static void multiply(const int16_t *inputs, size_t rows, size_t stride,
                       const int16_t *first, size_t depth, Sums *all,
                       bool adds) {
    vnni::forEachTile(rows, vectors, [&](auto tile, size_t top) {
      Sums *own = all + top * planes * vectors;
      if (adds)
        tile.forEachRow([&](size_t row, auto &sums) {
          for (size_t j = 0; j < tile.vectors; ++j)
            sums[j] = own[row * planes * vectors + j];
        });
      const auto *weights = reinterpret_cast<const __m512i *>(first);
      const int16_t *pairs = inputs + top * stride;
#pragma GCC unroll 1
      for (const int16_t *end = pairs + depth; pairs < end; pairs += 2)
        tile.template add<vnni::addPairs>(weights, [&](size_t row, size_t) {
          return vnni::broadcast(pairs + row * stride);
        });
      tile.forEachRow([&](size_t row, auto &sums) {
        for (size_t j = 0; j < tile.vectors; ++j)
          own[row * planes * vectors + j] = sums[j];
      });
    });
  }

  [[gnu::always_inline]] static void store(const GemmProblem &p,
                                           const Panel &panel, size_t pixel,
                                           const Sums (&pair)[2 * vectors],
                                           size_t count) {
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; ++i) {
      if (i == count)
        return;
      Sums sums[vectors] = {};
      if (!p.hasFloatResult)
        panel.startBytes(sums);
      for (size_t j = 0; j < vectors; ++j)
        sums[j] += pair[i * vectors + j];
      if (p.hasFloatResult)
        panel.storeFloats(pixel + i, sums, p.inputScale);
      else
        panel.storeBytes(pixel + i, sums);
    }
  }
};
} // namespace

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  size_t depth = getDepth(p);
  char *to = panel + Vnni::headerBytes;
  __builtin_memset(to, 0, depth * Vnni::panelWidth);
  for (size_t k = 0; k < depth; k += 2, to += 2 * Vnni::panelWidth)
    for (size_t row = 0; row < filters.count; ++row)
      __builtin_memcpy(to + 2 * row, filters.data + row * depth + k, 2);
  return true;
}

bool qopt_runtime::suitsVnniWinograd(const GemmProblem &p,
                                     const int8_t *filters) {
  // Products of words take twice as long as those of bytes. The transform of
  // the weights costs about as much as three rows, and that of the sums as 16
  // input channels.
  return 8 * (winograd::countSquares(p) + 3) * (p.inChannels + 16) *
                 roundUp(p.outChannels, Vnni::panelWidth) <
             countPixels(p) * p.inChannels *
                 roundUp(p.outChannels, vnni::lanes) &&
         winograd::fits<Vnni>(p, filters);
}

const GemmKernel qopt_runtime::vnniWinograd{
    "vnniWinograd", winograd::layOut<Vnni>, pack, winograd::gather<Vnni>,
    winograd::multiply<Vnni>};
