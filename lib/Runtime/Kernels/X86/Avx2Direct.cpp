//===- Avx2Direct.cpp - Windows times weights, with AVX2 ------------------===//

#include "Avx2Tile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::avx2;

static GemmLayout layOut(const GemmProblem &p) {
  return layOutWords(p, countPixels(p), getDepth(p));
}

/// Moves 8 pairs from each of 8 rows.
static void interleaveSquare(const char *rows, size_t depth, char *to) {
  using Pairs = int16_t __attribute__((vector_size(16)));
  Pairs now[8], next[8];
  for (size_t i = 0; i < 8; ++i)
    __builtin_memcpy(&now[i], rows + i * depth, sizeof(Pairs));
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < 4; ++i) {
      Pairs x = now[i], y = now[i + 4];
      next[2 * i] = __builtin_shufflevector(x, y, 0, 8, 1, 9, 2, 10, 3, 11);
      next[2 * i + 1] =
          __builtin_shufflevector(x, y, 4, 12, 5, 13, 6, 14, 7, 15);
    }
    __builtin_memcpy(now, next, sizeof(now));
  }
  for (size_t i = 0; i < 8; ++i)
    __builtin_memcpy(to + 2 * i * panelWidth, &now[i], sizeof(Pairs));
}

bool avx2::pack(const GemmProblem &p, const GemmFilters &filters, char *panel) {
  const auto *rows = reinterpret_cast<const char *>(filters.data);
  size_t depth = getDepth(p), count = filters.count;
  char *to = panel + sizeof(PanelHeader);
  if (count < panelWidth || depth % 2 != 0)
    __builtin_memset(to, 0, roundUp(depth, 2) * panelWidth);
  size_t k = 0;
  for (; count == panelWidth && k + 16 <= depth; k += 16, to += 16 * panelWidth)
    for (size_t row = 0; row < count; row += 8)
      interleaveSquare(rows + row * depth + k, depth, to + 2 * row);
  for (; k + 1 < depth; k += 2, to += 2 * panelWidth)
    for (size_t row = 0; row < count; ++row)
      __builtin_memcpy(to + 2 * row, rows + row * depth + k, 2);
  if (depth % 2 != 0)
    for (size_t row = 0; row < count; ++row)
      to[2 * row] = rows[(row + 1) * depth - 1];
  return true;
}

/// Leaves the integers less their zero point.
static RowParameters quantizeToWords(const float *row, size_t count, char *to) {
  RowParameters chosen = chooseParameters(row, count);
  auto round = [&, zero = chosen.zero, factor = 1 / chosen.scale](size_t i) {
    __m256 scaled = loadFloats(row, i, count) * factor;
    return _mm256_cvtps_epi32(
        _mm256_min_ps(_mm256_max_ps(scaled, _mm256_set1_ps(-128 - zero)),
                      _mm256_set1_ps(127 - zero)));
  };
  for (size_t i = 0; i < count; i += panelWidth)
    storeWords(reinterpret_cast<int16_t *>(to) + i,
               Words(_mm256_permute4x64_epi64(
                   _mm256_packs_epi32(round(i), round(i + 8)),
                   _MM_SHUFFLE(3, 1, 2, 0))));
  return chosen;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  if (p.isDynamic)
    return quantizeRows(p, block, quantizeToWords);
  gatherWindows<int16_t>(
      p, block,
      [zero = static_cast<int16_t>(p.inputZero)](const int8_t *from,
                                                 size_t count, int16_t *to) {
#pragma GCC unroll 1
        for (size_t i = 0; i < count; i += panelWidth)
          storeWords(to + i, loadWords(from + i) - zero);
      },
      [](size_t count, int16_t *to) {
        __builtin_memset(to, 0, count * sizeof(int16_t));
      });
}

[[gnu::noinline]] static void
multiplyRows(const GemmProblem &p, const GemmBlock &block, size_t index) {
  const Panel panel(p, block.output, index);
  auto run = [&](const auto &finish) {
    multiplyPanel(getWords(block), block.rows, getWordsOfRow(p),
                  panel.getWeights(), getDepth(p), panel.getEnd(p),
                  p.layout.panelBytes, finish);
  };
  size_t first = block.firstRow;
  if (!p.hasFloatResult)
    return run([=](size_t row, Sums low, Sums high) {
      panel.storeBytes(first + row, low, high);
    });
  run([&](size_t row, Sums low, Sums high) {
    panel.storeReals(first + row, low, high,
                     getParameters(p, block, row).scale);
  });
}

/// For a lone dynamic row, as in a step of a recurrent layer, setting up the
/// tiles would take a third of the time.
static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  if (block.rows != 1 || !p.isDynamic)
    return multiplyRows(p, block, index);
  const Panel panel(p, block.output, index);
  multiplyTile<1>(getWords(block), 0, 1, 0, panel.getWeights(), p.inChannels,
                  [&](size_t, Sums low, Sums high) {
                    panel.storeReals(block.firstRow, low, high,
                                     locateParameters(p, block, 0).scale);
                  });
}

const GemmKernel qopt_runtime::avx2Direct{"avx2Direct", layOut, pack, gather,
                                          multiply};
