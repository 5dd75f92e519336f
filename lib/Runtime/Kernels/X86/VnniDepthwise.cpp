//===- VnniDepthwise.cpp - A depthwise conv with AVX-512 VNNI -------------===//

// A quad is one channel of four pixels that lie above each other in the window.
// A row is a whole line of the result, whose windows share those quads.

#include "VnniTile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::vnni;

/// A *band* is four lines of the window.
static size_t countBands(const GemmProblem &p) { return divideUp(p.y.size, 4); }

/// With room for whole vectors at its end.
static size_t getBandBytes(const GemmProblem &p) {
  return 4 * (roundUp(countColumns(p.x) * p.inChannels, lanes) + panelWidth);
}

static GemmLayout layOut(const GemmProblem &p) {
  return {panelWidth,
          getPanelBytes(p, countBands(p) * p.x.size),
          p.batch * p.y.output,
          1,
          countBands(p) * getBandBytes(p),
          0,
          0,
          p.x.output};
}

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  size_t height = p.y.size, width = p.x.size;
  packQuads(
      p, filters.count, countBands(p) * width, panel,
      [=](size_t channel, size_t quad) {
        uint32_t weights = 0;
        for (size_t i = 0, y = quad / width * 4; i < 4 && y < height; ++i, ++y)
          weights |=
              uint32_t(uint8_t(
                  filters.data[(channel * height + y) * width + quad % width]))
              << 8 * i;
        return weights;
      });
  return true;
}

/// Makes `count` quads from four lines. One that is null is padding.
static void interleave(const int8_t *const (&lines)[4], size_t count,
                       __m512i padding, uint32_t *to) {
  for (size_t i = 0; i < count; i += vectorBytes) {
    __m512i x[4];
    for (size_t j = 0; j < 4; ++j)
      x[j] = lines[j] ? transposeLanes(makeUnsigned(_mm512_maskz_loadu_epi8(
                            getMask(count - i), lines[j] + i)))
                      : padding;
    __m512i pairs[] = {
        _mm512_unpacklo_epi8(x[0], x[1]), _mm512_unpacklo_epi8(x[2], x[3]),
        _mm512_unpackhi_epi8(x[0], x[1]), _mm512_unpackhi_epi8(x[2], x[3])};
    for (size_t j = 0; j < 4; j += 2) {
      _mm512_storeu_si512(to + i + j * lanes,
                          _mm512_unpacklo_epi16(pairs[j], pairs[j + 1]));
      _mm512_storeu_si512(to + i + (j + 1) * lanes,
                          _mm512_unpackhi_epi16(pairs[j], pairs[j + 1]));
    }
  }
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  size_t length = p.x.input * p.inChannels, before = p.x.padding * p.inChannels;
  size_t after = countColumns(p.x) * p.inChannels - before - length;
  const int8_t *image = static_cast<const int8_t *>(block.input) +
                        block.firstRow / p.y.output * p.y.input * length;
  // Lines in the padding wrap around, and so lie beyond the input.
  size_t top = block.firstRow % p.y.output * p.y.stride - p.y.padding;
  __m512i padding =
      makeUnsigned(_mm512_set1_epi8(static_cast<int8_t>(p.inputZero)));
  auto pad = [=](uint32_t *to, size_t count) {
#pragma GCC unroll 1
    for (size_t i = 0; i < count; i += lanes)
      _mm512_storeu_si512(to + i, padding);
  };
  for (size_t band = 0; band < countBands(p); ++band) {
    const int8_t *lines[4] = {};
    for (size_t i = 4 * band; i < 4 * band + 4 && i < p.y.size; ++i)
      if (size_t y = top + i * p.y.dilation; y < p.y.input)
        lines[i % 4] = image + y * length;
    auto *to =
        reinterpret_cast<uint32_t *>(block.scratch + band * getBandBytes(p));
    pad(to, before);
    interleave(lines, length, padding, to + before);
    pad(to + before + length, after);
  }
}

template <bool HasFloatResult>
static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  const Panel panel(p, block.output, index);
  size_t stride = 4 * p.inChannels * p.x.stride,
         dilation = 4 * p.inChannels * p.x.dilation;
  size_t bands = countBands(p), bandBytes = getBandBytes(p), width = p.x.size;
  size_t first = block.firstRow * p.x.output;
  const char *scratch = block.scratch + 4 * index * panelWidth;
  forEachTile(p.x.output, panel.countVectors(), [&](auto tile, size_t left) {
    tile.forEachRow([&](size_t, auto &sums) {
      if constexpr (HasFloatResult)
        panel.startFloats(sums, p.inputZero);
      else
        panel.startBytes(sums);
    });
    const __m512i *weights = panel.getWeights();
    for (size_t band = 0; band < bands; ++band) {
      const char *quads = scratch + band * bandBytes + left * stride;
#pragma GCC unroll 1
      for (size_t i = 0; i < width; ++i, quads += dilation)
        tile.add(weights, [&](size_t pixel, size_t j) {
          return _mm512_loadu_si512(quads + pixel * stride + j * vectorBytes);
        });
    }
    tile.forEachRow([&](size_t pixel, auto &sums) {
      if constexpr (HasFloatResult)
        panel.storeFloats(first + left + pixel, sums, p.inputScale);
      else
        panel.storeBytes(first + left + pixel, sums);
    });
  });
}

static void multiplyEither(const GemmProblem &p, const GemmBlock &block,
                           size_t index) {
  (p.hasFloatResult ? multiply<true> : multiply<false>)(p, block, index);
}

const GemmKernel qopt_runtime::vnniDepthwise{"vnniDepthwise", layOut, pack,
                                             gather, multiplyEither};
