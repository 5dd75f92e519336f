//===- Avx2Depthwise.cpp - A depthwise conv with AVX2 ---------------------===//

// A pair is one channel of two pixels that lie above each other in the window.
// A row is a whole line of the result, whose windows share those pairs.

#include "Avx2Tile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::avx2;

/// A *band* is two lines of the window.
static size_t countBands(const GemmProblem &p) { return divideUp(p.y.size, 2); }

/// With room for whole vectors at its end.
static size_t getBandWords(const GemmProblem &p) {
  return 2 *
         (roundUp(countColumns(p.x) * p.inChannels, panelWidth) + panelWidth);
}

static GemmLayout layOut(const GemmProblem &p) {
  return {panelWidth,
          sizeof(PanelHeader) + countBands(p) * p.x.size * 2 * panelWidth,
          p.batch * p.y.output,
          1,
          countBands(p) * getBandWords(p) * sizeof(int16_t),
          0,
          0};
}

static void packPairs(const GemmProblem &p, const int8_t *filters, size_t count,
                      char *panel) {
  auto *weights = reinterpret_cast<int8_t *>(panel + sizeof(PanelHeader));
  __builtin_memset(weights, 0, p.layout.panelBytes - sizeof(PanelHeader));
  for (size_t channel = 0; channel < count; ++channel)
    for (size_t y = 0; y < p.y.size; ++y)
      for (size_t x = 0; x < p.x.size; ++x)
        weights[((y / 2 * p.x.size + x) * panelWidth + channel) * 2 + y % 2] =
            *filters++;
}

/// Makes `count` pairs from two lines, less their zero point. A line that is
/// null is padding.
static void interleave(const int8_t *const (&lines)[2], size_t count,
                       int16_t zero, int16_t *to) {
  for (size_t i = 0; i < count; i += panelWidth, to += 2 * panelWidth) {
    // Unpacking works within each half of a vector, which this makes up for.
    auto load = [&](const int8_t *line) {
      return line
                 ? _mm256_permute4x64_epi64(__m256i(loadWords(line + i) - zero),
                                            _MM_SHUFFLE(3, 1, 2, 0))
                 : __m256i{};
    };
    __m256i upper = load(lines[0]), lower = load(lines[1]);
    storeWords(to, Words(_mm256_unpacklo_epi16(upper, lower)));
    storeWords(to + panelWidth, Words(_mm256_unpackhi_epi16(upper, lower)));
  }
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  size_t length = p.x.input * p.inChannels, before = p.x.padding * p.inChannels;
  size_t after = countColumns(p.x) * p.inChannels - before - length;
  const int8_t *image = static_cast<const int8_t *>(block.input) +
                        block.firstRow / p.y.output * p.y.input * length;
  // Lines in the padding wrap around, and so lie beyond the input.
  size_t top = block.firstRow % p.y.output * p.y.stride - p.y.padding;
  for (size_t band = 0; band < countBands(p); ++band) {
    const int8_t *lines[2] = {};
    for (size_t i = 2 * band; i < 2 * band + 2 && i < p.y.size; ++i)
      if (size_t y = top + i * p.y.dilation; y < p.y.input)
        lines[i % 2] = image + y * length;
    int16_t *to = getWords(block) + band * getBandWords(p);
    __builtin_memset(to, 0, 2 * before * sizeof(int16_t));
    interleave(lines, length, static_cast<int16_t>(p.inputZero),
               to + 2 * before);
    __builtin_memset(to + 2 * (before + length), 0,
                     2 * after * sizeof(int16_t));
  }
}

/// Computes the pixels of the line from `left` on, in tiles of `Width`, and the
/// rest in narrower ones.
template <size_t Width>
static void multiplyFrom(const GemmProblem &p, const GemmBlock &block,
                         const Panel &panel, const int16_t *channels,
                         size_t left) {
  size_t stride = 2 * p.inChannels * p.x.stride,
         dilation = 2 * p.inChannels * p.x.dilation;
  size_t bands = countBands(p), bandWords = getBandWords(p), taps = p.x.size;
  for (; left + Width <= p.x.output; left += Width) {
    Sums sums[Width][2] = {};
    const int8_t *weights = panel.getWeights();
    for (size_t band = 0; band < bands; ++band) {
      const int16_t *pairs = channels + band * bandWords + left * stride;
#pragma GCC unroll 1
      for (size_t tap = 0; tap < taps;
           ++tap, pairs += dilation, weights += 2 * panelWidth) {
        Words factors[] = {loadWords(weights), loadWords(weights + panelWidth)};
#pragma GCC unroll 12
        for (size_t i = 0; i < 2 * Width; ++i) {
          Words inputs;
          __builtin_memcpy(&inputs, pairs + i / 2 * stride + i % 2 * panelWidth,
                           sizeof(inputs));
          addProducts(sums[i / 2][i % 2], inputs, factors[i % 2]);
        }
      }
    }
#pragma GCC unroll 6
    for (size_t i = 0; i < Width; ++i)
      panel.storeResults(p, block.firstRow * p.x.output + left + i, sums[i][0],
                         sums[i][1]);
  }
  if constexpr (Width > 1)
    if (left < p.x.output)
      multiplyFrom<Width - 1>(p, block, panel, channels, left);
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  multiplyFrom<tileHeight>(p, block, Panel(p, block.output, index),
                           getWords(block) + 2 * index * panelWidth, 0);
}

const GemmKernel qopt_runtime::avx2Depthwise{"avx2Depthwise", layOut, packPairs,
                                             gather, multiply};
