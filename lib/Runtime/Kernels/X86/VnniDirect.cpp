//===- VnniDirect.cpp - Windows times weights, with AVX-512 VNNI ----------===//

#include "Runtime/Kernels/Generic/Gather.h"
#include "VnniTile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::vnni;

static GemmLayout layOut(const GemmProblem &p) {
  // An odd number of cache lines spreads the rows over the cache's sets.
  size_t lines = (divideUp(getDepth(p), vectorBytes) + 1) | 1;
  return {panelWidth,
          getPanelBytes(p, divideUp(getDepth(p), 4)),
          countPixels(p),
          tileHeight,
          lines * vectorBytes,
          0,
          0};
}

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  size_t depth = getDepth(p);
  packQuads(p, filters.count, divideUp(depth, 4), panel,
            [=](size_t channel, size_t quad) {
              const int8_t *from = filters.data + channel * depth + 4 * quad;
              uint32_t weights = 0;
              if (4 * quad + 4 <= depth)
                __builtin_memcpy(&weights, from, 4);
              else
                __builtin_memcpy(&weights, from, depth % 4);
              return weights;
            });
  return true;
}

static RowParameters quantizeRow(const float *row, size_t count, char *to) {
  auto load = [=](size_t start, size_t j) {
    return _mm512_maskz_loadu_ps(getMask(count - start) >> j * lanes,
                                 row + start + j * lanes);
  };
  __m512 lows[4] = {}, highs[4] = {};
  for (size_t i = 0; i < count; i += vectorBytes) {
    for (size_t j = 0; j < 4; ++j) {
      lows[j] = _mm512_min_ps(load(i, j), lows[j]);
      highs[j] = _mm512_max_ps(load(i, j), highs[j]);
    }
  }
  for (size_t j = 1; j < 4; ++j) {
    lows[0] = _mm512_min_ps(lows[j], lows[0]);
    highs[0] = _mm512_max_ps(highs[j], highs[0]);
  }
  RowParameters chosen = chooseParameters(_mm512_reduce_min_ps(lows[0]),
                                          _mm512_reduce_max_ps(highs[0]));

  float factor = 1 / chosen.scale;
  __m512i zero = _mm512_set1_epi16(static_cast<int16_t>(chosen.zero));
  for (size_t i = 0; i < count; i += vectorBytes) {
    __m512i rounded[4];
    for (size_t j = 0; j < 4; ++j)
      rounded[j] = _mm512_cvtps_epi32(load(i, j) * factor);
    _mm512_store_si512(to + i, makeUnsigned(narrowToBytes(rounded, zero)));
  }
  return chosen;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  if (p.isDynamic)
    return quantizeRows(p, block, quantizeRow);
  gatherUnsigned<vectorBytes>(p, block);
}

template <bool HasFloatResult>
static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  const Panel panel(p, block.output, index);
  size_t depth = getDepth(p), stride = p.layout.rowStride,
         first = block.firstRow;
  const char *scratch = block.scratch;
  // The tiles fetch the next panel into the cache, each a part of it. A lone
  // tile stays just so far ahead that memory keeps up.
  constexpr size_t lead = 8192;
  size_t tiles = divideUp(block.rows, tileHeight),
         step = divideUp(2 * panelWidth, tiles);
  const char *next = p.panels + index * p.layout.panelBytes +
                     (tiles == 1 ? lead : p.layout.panelBytes);
  forEachTile(block.rows, panel.countVectors(), [&](auto tile, size_t top) {
    tile.forEachRow([&]([[maybe_unused]] size_t row, auto &sums) {
      if constexpr (HasFloatResult)
        panel.startFloats(sums, getParameters(p, block, top + row).zero);
      else
        panel.startBytes(sums);
    });
    const __m512i *weights = panel.getWeights();
    const char *quads = scratch + top * stride;
#pragma GCC unroll 1
    for (const char *end = quads + depth; quads < end; quads += 4) {
      for (int i = 0; i < 2; ++i, next += step)
        __builtin_prefetch(next, /*rw=*/0, /*locality=*/2);
      tile.add(weights, [&](size_t row, size_t) {
        return broadcast(quads + row * stride);
      });
    }
    tile.forEachRow([&](size_t row, auto &sums) {
      if constexpr (HasFloatResult)
        panel.storeFloats(first + top + row, sums,
                          getParameters(p, block, top + row).scale);
      else
        panel.storeBytes(first + top + row, sums);
    });
  });
}

static void multiplyEither(const GemmProblem &p, const GemmBlock &block,
                           size_t index) {
  (p.hasFloatResult ? multiply<true> : multiply<false>)(p, block, index);
}

const GemmKernel qopt_runtime::vnniDirect{"vnniDirect", layOut, pack, gather,
                                          multiplyEither};
