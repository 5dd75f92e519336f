//===- Avx2Tile.h - What the AVX2 kernels share ---------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H
#define QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H

#include "Runtime/Kernels/Generic/QuantizeRow.h"

namespace qopt_runtime::avx2 {

/// A vector has as many words.
inline constexpr size_t panelWidth = 16;

/// For each pair of inputs, the two weights of each channel follow.
struct alignas(32) PanelHeader {
  float scales[panelWidth];
  uint32_t biases[panelWidth];
};

bool pack(const GemmProblem &p, const GemmFilters &filters, char *panel);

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

namespace { // NOLINT(misc-anonymous-namespace-in-header): see GemmKernel.h.
/// Turns sums into results with the same steps as XNNPACK, so with its bits.
class Panel {
public:
  Panel(const GemmProblem &problem, void *output, size_t index)
      : header(reinterpret_cast<const PanelHeader *>(
            problem.panels + index * problem.layout.panelBytes)),
        scales{load(header->scales), load(header->scales + lanes)},
        biases{load<Sums>(header->biases), load<Sums>(header->biases + lanes)},
        output(output), first(index * panelWidth),
        width(problem.outChannels - first), stride(problem.outChannels),
        min(splat(problem.min)), max(splat(problem.max)),
        zero(problem.outputZero),
        least(_mm256_set1_epi8(static_cast<int8_t>(
            problem.hasFloatResult
                ? 0
                : static_cast<int32_t>(problem.min) + zero))) {}

  const int8_t *getWeights() const {
    return reinterpret_cast<const int8_t *>(header + 1);
  }

  /// Where the next panel is.
  const char *getEnd(const GemmProblem &problem) const {
    return reinterpret_cast<const char *>(header) + problem.layout.panelBytes;
  }

  /// Of two pixels at once, which takes fewer instructions. The sums include
  /// the bias.
  __m256i toBytes(const Sums (&sums)[4], size_t halves = 2) const {
    Ints rounded[4];
    for (size_t i = 0; i < 4; ++i)
      rounded[i] = roundToInts(
          lesser(toFloats(Ints(sums[i])) * scales[i % halves], max));
    return _mm256_max_epi8(__m256i(narrow(rounded, zero)), least);
  }

  Floats toReals(Sums sums, size_t half, float scale) const {
    Floats x = _mm256_fmadd_ps(toFloats(Ints(sums)) * scale, scales[half],
                               Floats(biases[half]));
    return lesser(max, greater(min, x));
  }

  /// Stores the first `count` of two neighbouring pixels.
  void storePixels(const GemmProblem &problem, size_t pixel,
                   const Sums (&sums)[4], size_t count) const {
    size_t place = pixel * stride + first;
    if (problem.hasFloatResult) {
      storeReals(pixel, sums[0], sums[1], problem.inputScale);
      if (count == 2)
        storeReals(pixel + 1, sums[2], sums[3], problem.inputScale);
      return;
    }
    __m256i bytes = toBytes({sums[0] + biases[0], sums[1] + biases[1],
                             sums[2] + biases[0], sums[3] + biases[1]});
    store(static_cast<char *>(output) + place, _mm256_castsi256_si128(bytes));
    if (count == 2)
      store(static_cast<char *>(output) + place + stride,
            _mm256_extracti128_si256(bytes, 1));
  }

  void storeReals(size_t pixel, Sums low, Sums high, float scale) const {
    float *to = static_cast<float *>(output) + pixel * stride + first;
    storeFloats(to, toReals(low, 0, scale), width);
    if (width > lanes)
      storeFloats(to + lanes, toReals(high, 1, scale), width - lanes);
  }

  void storeBytes(size_t pixel, Sums low, Sums high) const {
    low += biases[0];
    high += biases[1];
    store(static_cast<char *>(output) + pixel * stride + first,
          _mm256_castsi256_si128(toBytes({low, high, low, high})));
  }

  Sums getBias(size_t half) const { return biases[half]; }

private:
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
  /// Copies, which no store to the result can change.
  Floats scales[2];
  Sums biases[2];
  void *output;
  /// `width` counts the channels from `first` on.
  size_t first, width, stride;
  Floats min, max;
  int16_t zero;
  __m256i least;
};
} // namespace

} // namespace qopt_runtime::avx2

#endif // QOPT_LIB_RUNTIME_KERNELS_X86_AVX2TILE_H
