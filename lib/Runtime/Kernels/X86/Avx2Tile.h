//===- Avx2Tile.h - What the AVX2 kernels share ---------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H
#define QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H

#include "Direct.h"

#include <immintrin.h>

namespace qopt_runtime::avx2 {

/// A vector has as many words.
inline constexpr size_t panelWidth = 16;

/// For each pair of inputs, the two weights of each channel follow.
struct alignas(32) PanelHeader {
  float scales[panelWidth];
  uint32_t biases[panelWidth];
};

void pack(const GemmProblem &p, const int8_t *filters, size_t count,
          char *panel);

/// The inputs are gathered in 16 bits, with two vectors to spare in each row.
static inline GemmLayout layOutWords(const GemmProblem &p, size_t rows,
                                     size_t words) {
  return {panelWidth,
          sizeof(PanelHeader) + roundUp(getDepth(p), 2) * panelWidth,
          rows,
          tileHeight,
          (roundUp(words, panelWidth) + 2 * panelWidth) * sizeof(int16_t),
          0,
          0};
}

static inline int16_t *getWords(const GemmBlock &block) {
  return reinterpret_cast<int16_t *>(block.scratch);
}

static inline size_t getWordsOfRow(const GemmProblem &p) {
  return p.layout.rowStride / sizeof(int16_t);
}

using Words = int16_t __attribute__((vector_size(32), may_alias));
/// Unsigned, since they may wrap around on the way to a result that fits.
using Sums = uint32_t __attribute__((vector_size(32), may_alias));

static inline Words loadWords(const int8_t *from) {
  return Words(_mm256_cvtepi8_epi16(
      _mm_loadu_si128(reinterpret_cast<const __m128i *>(from))));
}

static inline Words loadWords(const int16_t *from) {
  return *reinterpret_cast<const Words *>(from);
}

static inline void storeWords(int16_t *to, Words words) {
  __builtin_memcpy(to, &words, sizeof(words));
}

/// Compilers would do all the products first, and spill the sums.
static inline void addProducts(Sums &sums, Words first, Words second) {
  Sums products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(first), "x"(second));
}

template <size_t Height, typename Weight, typename Finish>
static void multiplyTile(const int16_t *rows, size_t firstRow, size_t count,
                         size_t stride, const Weight *weights, size_t depth,
                         const Finish &finish) {
  if constexpr (Height > 1)
    if (count < Height)
      return multiplyTile<Height - 1>(rows, firstRow, count, stride, weights,
                                      depth, finish);
  Sums sums[Height][2] = {};
  rows += firstRow * stride;
#pragma GCC unroll 2
  for (const int16_t *end = rows + depth; rows < end;
       rows += 2, weights += 2 * panelWidth) {
    Words low = loadWords(weights), high = loadWords(weights + panelWidth);
#pragma GCC unroll 6
    for (size_t row = 0; row < Height; ++row) {
      int32_t pair = 0;
      __builtin_memcpy(&pair, rows + row * stride, sizeof(pair));
      auto pairs = Words(_mm256_set1_epi32(pair));
      addProducts(sums[row][0], pairs, low);
      addProducts(sums[row][1], pairs, high);
    }
  }
#pragma GCC unroll 6
  for (size_t row = 0; row < Height; ++row)
    finish(firstRow + row, sums[row][0], sums[row][1]);
}

/// Calls `finish` with each row's number, and the two halves of its sums.
/// Meanwhile it fetches `bytes` at `next` into the cache.
template <typename Weight, typename Finish>
static void multiplyPanel(const int16_t *rows, size_t count, size_t stride,
                          const Weight *weights, size_t depth, const char *next,
                          size_t bytes, const Finish &finish) {
  // A lone tile would wait for them, and the processor does better on its own.
  size_t step = count > 2 * tileHeight ? bytes * tileHeight / count : 0;
  for (size_t row = 0; row < count; row += tileHeight, next += step) {
    for (size_t i = 0; i < step; i += 64)
      __builtin_prefetch(next + i, /*rw=*/0, /*locality=*/2);
    multiplyTile<tileHeight>(rows, row, count - row, stride, weights, depth,
                             finish);
  }
}

namespace { // NOLINT(misc-anonymous-namespace-in-header): see Kernel.h.
/// Turns sums into results with the same steps as XNNPACK, so with its bits.
class Panel {
public:
  Panel(const GemmProblem &problem, void *output, size_t index)
      : header(reinterpret_cast<const PanelHeader *>(
            problem.panels + index * problem.layout.panelBytes)),
        output(output), first(index * panelWidth),
        width(problem.outChannels - first), stride(problem.outChannels),
        min(problem.min), max(problem.max), zero(problem.outputZero) {}

  const int8_t *getWeights() const {
    return reinterpret_cast<const int8_t *>(header + 1);
  }

  /// Where the next panel is.
  const char *getEnd(const GemmProblem &problem) const {
    return reinterpret_cast<const char *>(header) + problem.layout.panelBytes;
  }

  void storeBytes(size_t pixel, Sums low, Sums high) const {
    auto rescale = [&](Sums sums, size_t half) {
      return _mm256_cvtps_epi32(clamp(
          _mm256_cvtepi32_ps(__m256i(sums + getBias(half))) * getScale(half)));
    };
    __m256i words =
        _mm256_add_epi16(_mm256_packs_epi32(rescale(low, 0), rescale(high, 1)),
                         _mm256_set1_epi16(zero));
    __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words),
                                    _mm256_extracti128_si256(words, 1));
    store(static_cast<char *>(output) + pixel * stride + first,
          _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
  }

  void storeFloats(size_t pixel, Sums low, Sums high, float scale) const {
    auto rescale = [&](Sums sums, size_t half) {
      return clamp(_mm256_fmadd_ps(_mm256_cvtepi32_ps(__m256i(sums)) * scale,
                                   getScale(half), __m256(getBias(half))));
    };
    float *to = static_cast<float *>(output) + pixel * stride + first;
    __m256 results[] = {rescale(low, 0), rescale(high, 1)};
    for (size_t i = 0; i < 2; ++i) {
      if (width >= panelWidth)
        _mm256_storeu_ps(to + 8 * i, results[i]);
      else
        _mm256_maskstore_ps(
            to + 8 * i,
            _mm256_cmpgt_epi32(
                _mm256_set1_epi32(static_cast<int>(width - 8 * i)),
                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)),
            results[i]);
    }
  }

  /// Either of the two, for an input that is not dynamic.
  void storeResults(const GemmProblem &problem, size_t pixel, Sums low,
                    Sums high) const {
    if (problem.hasFloatResult)
      storeFloats(pixel, low, high, problem.inputScale);
    else
      storeBytes(pixel, low, high);
  }

private:
  __m256 getScale(size_t half) const {
    return reinterpret_cast<const __m256 *>(header->scales)[half];
  }
  Sums getBias(size_t half) const {
    return reinterpret_cast<const Sums *>(header->biases)[half];
  }
  __m256 clamp(__m256 x) const {
    return _mm256_min_ps(_mm256_set1_ps(max),
                         _mm256_max_ps(_mm256_set1_ps(min), x));
  }

  /// A call of `memcpy` here would make each tile spill its sums.
  void store(char *to, __m128i bytes) const {
    if (width >= panelWidth)
      return _mm_storeu_si128(reinterpret_cast<__m128i *>(to), bytes);
    uint64_t rest = bytes[0];
    if (width & 8) {
      __builtin_memcpy(to, &rest, 8);
      rest = bytes[1];
      to += 8;
    }
#pragma GCC unroll 3
    for (size_t size = 4; size > 0; size /= 2) {
      if (width & size) {
        __builtin_memcpy(to, &rest, size);
        rest >>= 8 * size;
        to += size;
      }
    }
  }

  const PanelHeader *header;
  void *output;
  /// `width` counts the channels from `first` on.
  size_t first, width, stride;
  float min, max;
  int16_t zero;
};
} // namespace

} // namespace qopt_runtime::avx2

#endif // QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H
