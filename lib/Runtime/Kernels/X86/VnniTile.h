//===- VnniTile.h - What the AVX-512 VNNI kernels share -------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_X86_VNNITILE_H
#define QOPT_LIB_RUNTIME_KERNELS_X86_VNNITILE_H

// A lane adds up the products of four bytes, a *quad*. The inputs must be
// unsigned, so they get 128 added, and the sums start lower by what that adds.

#include "Runtime/Kernels/Generic/GemmKernel.h"

#include <immintrin.h>

namespace qopt_runtime::vnni {

inline constexpr size_t lanes = 16, vectorBytes = 64, panelWidth = 4 * lanes;

/// Unsigned, since they may wrap around on the way to a result that fits.
using Sums = uint32_t __attribute__((vector_size(vectorBytes), may_alias));

/// For each quad of inputs, a vector of weights follows for every 16 channels.
struct PanelHeader {
  __m512 scales[4];
  Sums biases[4];
  /// Of each channel's weights.
  Sums totals[4];
};

/// Has the first `count` bits set, or all.
static inline uint64_t getMask(size_t count) {
  return count < 64 ? (uint64_t(1) << count) - 1 : ~uint64_t(0);
}

static inline __m512i makeUnsigned(__m512i bytes) {
  return _mm512_xor_si512(bytes, _mm512_set1_epi8(-128));
}

/// Packing and unpacking work within each quarter of a vector. This transposes
/// its 4 x 4 lanes, which makes up for that.
static inline __m512i transposeLanes(__m512i x) {
  return _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
      x);
}

/// Adds `zero` to 64 integers, and saturates.
static inline __m512i narrowToBytes(const __m512i (&x)[4], __m512i zero) {
  return transposeLanes(_mm512_packs_epi16(
      _mm512_adds_epi16(_mm512_packs_epi32(x[0], x[1]), zero),
      _mm512_adds_epi16(_mm512_packs_epi32(x[2], x[3]), zero)));
}

/// As an intrinsic, compilers copy the sums from register to register.
static inline void addProducts(Sums &sums, __m512i inputs, __m512i weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
}

/// The same for the two words in each lane.
static inline void addPairs(Sums &sums, __m512i inputs, __m512i weights) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
}

/// The four bytes at `from`, in each lane.
static inline __m512i broadcast(const void *from) {
  int32_t quad = 0;
  __builtin_memcpy(&quad, from, sizeof(quad));
  return _mm512_set1_epi32(quad);
}

static inline size_t getPanelBytes(const GemmProblem &p, size_t quads) {
  return sizeof(PanelHeader) + quads * 4 *
                                   (p.outChannels < panelWidth
                                        ? roundUp(p.outChannels, lanes)
                                        : panelWidth);
}

/// `getQuad` gives a channel's four weights, by the numbers of both.
template <typename GetQuad>
static void packQuads(const GemmProblem &p, size_t count, size_t quads,
                      char *panel, GetQuad getQuad) {
  auto *header = reinterpret_cast<PanelHeader *>(panel);
  auto *weights = reinterpret_cast<Sums *>(header + 1);
  size_t vectors = divideUp(count, lanes);
  for (size_t j = 0; j < vectors; ++j) {
    Sums total{};
    for (size_t quad = 0; quad < quads; ++quad) {
      Sums vector{};
#pragma GCC unroll 16
      for (size_t lane = 0; lane < lanes; ++lane)
        if (j * lanes + lane < count)
          vector[lane] = getQuad(j * lanes + lane, quad);
      weights[quad * vectors + j] = vector;
      addProducts(total, _mm512_set1_epi8(1), __m512i(vector));
    }
    header->totals[j] = total;
    if (!p.hasFloatResult)
      header->biases[j] -= total * static_cast<uint32_t>(p.inputZero + 128);
  }
}

namespace { // NOLINT(misc-anonymous-namespace-in-header): see GemmKernel.h.
template <size_t Height, size_t Vectors>
struct Tile {
  static constexpr size_t height = Height, vectors = Vectors;

  /// Calls `visit` with each row's number and its sums.
  template <typename Visit>
  [[gnu::always_inline]] void forEachRow(Visit visit) {
#pragma GCC unroll 6
    for (size_t row = 0; row < Height; ++row)
      visit(row, sums[row]);
  }

  /// Multiplies the next weights by what `load` gives for a row and a vector.
  template <auto Add = addProducts, typename Load>
  [[gnu::always_inline]] void add(const __m512i *&weights, Load load) {
    __m512i loaded[Vectors];
    for (__m512i &vector : loaded)
      vector = *weights++;
#pragma GCC unroll 6
    for (size_t row = 0; row < Height; ++row)
#pragma GCC unroll 4
      for (size_t j = 0; j < Vectors; ++j)
        Add(sums[row][j], load(row, j), loaded[j]);
  }

  Sums sums[Height][Vectors];
};

/// Turns sums into results with the same steps as XNNPACK, so with its bits.
class Panel {
public:
  Panel(const GemmProblem &p, void *output, size_t index)
      : header(reinterpret_cast<const PanelHeader *>(
            p.panels + index * p.layout.panelBytes)),
        output(output), first(index * panelWidth), stride(p.outChannels),
        mask(getMask(stride - first)), min(p.min), max(p.max),
        zero(static_cast<int16_t>(p.outputZero)),
        least(static_cast<int8_t>(
            p.hasFloatResult ? 0
                             : static_cast<int32_t>(p.min) + p.outputZero)) {}

  size_t countVectors() const {
    return divideUp(__builtin_popcountll(mask), lanes);
  }
  const __m512i *getWeights() const {
    return reinterpret_cast<const __m512i *>(header + 1);
  }

  template <size_t Vectors>
  void startBytes(Sums (&sums)[Vectors]) const {
    for (size_t j = 0; j < Vectors; ++j)
      sums[j] = header->biases[j];
  }

  template <size_t Vectors>
  void storeBytes(size_t pixel, const Sums (&sums)[Vectors]) const {
    __m512i rounded[4] = {};
    for (size_t j = 0; j < Vectors; ++j)
      rounded[j] = _mm512_cvtps_epi32(_mm512_min_ps(
          _mm512_cvtepi32_ps(__m512i(sums[j])) * header->scales[j],
          _mm512_set1_ps(max)));
    _mm512_mask_storeu_epi8(
        static_cast<char *>(output) + pixel * stride + first, mask,
        _mm512_max_epi8(narrowToBytes(rounded, _mm512_set1_epi16(zero)),
                        _mm512_set1_epi8(least)));
  }

  template <size_t Vectors>
  void startFloats(Sums (&sums)[Vectors], int32_t inputZero) const {
    for (size_t j = 0; j < Vectors; ++j)
      sums[j] = header->totals[j] * static_cast<uint32_t>(-128 - inputZero);
  }

  template <size_t Vectors>
  void storeFloats(size_t pixel, const Sums (&sums)[Vectors],
                   float scale) const {
    float *to = static_cast<float *>(output) + pixel * stride + first;
    for (size_t j = 0; j < Vectors; ++j) {
      __m512 x = _mm512_fmadd_ps(_mm512_cvtepi32_ps(__m512i(sums[j])) * scale,
                                 header->scales[j], __m512(header->biases[j]));
      _mm512_mask_storeu_ps(
          to + j * lanes, mask >> j * lanes,
          _mm512_min_ps(_mm512_set1_ps(max),
                        _mm512_max_ps(_mm512_set1_ps(min), x)));
    }
  }

private:
  const PanelHeader *header;
  void *output;
  size_t first, stride;
  /// Has a bit for each of the panel's channels.
  uint64_t mask;
  float min, max;
  int16_t zero;
  int8_t least;
};
} // namespace

/// Covers `rows` with tiles, and calls `run` with each and its first row.
template <size_t Height = tileHeight, size_t Vectors = 4, typename Run>
static void forEachTile(size_t rows, size_t vectors, const Run &run,
                        size_t row = 0) {
  if constexpr (Vectors > 1 && Height == tileHeight)
    if (vectors < Vectors)
      return forEachTile<Height, Vectors - 1>(rows, vectors, run);
  for (; row + Height <= rows; row += Height)
    run(Tile<Height, Vectors>{}, row);
  if constexpr (Height > 1)
    if (row < rows)
      forEachTile<Height - 1, Vectors>(rows, vectors, run, row);
}

} // namespace qopt_runtime::vnni

#endif // QOPT_LIB_RUNTIME_KERNELS_X86_VNNITILE_H
