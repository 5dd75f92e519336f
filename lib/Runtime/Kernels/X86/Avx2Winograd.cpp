//===- Avx2Winograd.cpp - A 3 x 3 conv with fewer products ----------------===//
//
// Winograd's F(2 x 2, 3 x 3) gives four results from 16 products instead of 36.
// Its transforms of bytes fit in 16 bits, and its halvings leave no remainder
// if they come last, so the sums are exactly those of the direct form. The
// matrices are from Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks" (2016).
//
//===----------------------------------------------------------------------===//

#include "Avx2Tile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::avx2;

namespace {
/// The 2 x 2 results of a row, from their top left corner.
struct Place {
  Place(const GemmProblem &p, size_t row) {
    size_t across = (p.x.output + 1) / 2, down = (p.y.output + 1) / 2;
    image = row / across / down;
    y = row / across % down * 2;
    x = row % across * 2;
  }

  void advance(const GemmProblem &p) {
    x += 2;
    if (x < p.x.output)
      return;
    x = 0;
    y += 2;
    if (y < p.y.output)
      return;
    y = 0;
    ++image;
  }

  size_t image, y, x;
};
} // namespace

/// What is halved is up to four times a sum of the direct form.
static constexpr size_t maxChannels = INT32_MAX / (size_t(4) * 9 * 255 * 128);
/// A row's sums: two vectors for each of the 16 elements.
static constexpr size_t wordsOfSums = 2 * panelWidth * 16;

static size_t countSquares(const GemmProblem &p) {
  return p.batch * divideUp(p.y.output, 2) * divideUp(p.x.output, 2);
}

bool qopt_runtime::suitsWinograd(const GemmProblem &p) {
  auto suits = [](const GemmAxis &axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // The transform of the weights costs about as much as three rows.
  return suits(p.y) && suits(p.x) && p.inChannels % panelWidth == 0 &&
         p.inChannels <= maxChannels &&
         20 * (countSquares(p) + 3) < 9 * countPixels(p);
}

/// After the rows come their sums, and four planes of transformed weights.
static GemmLayout layOut(const GemmProblem &p) {
  GemmLayout layout = layOutWords(p, countSquares(p), 16 * p.inChannels);
  layout.spareBytesOfRow = wordsOfSums * sizeof(int16_t);
  layout.spareBytes = 4 * p.inChannels * panelWidth * sizeof(int16_t);
  return layout;
}

static void transformInput(Words &a, Words &b, Words &c, Words &d) {
  Words second = b;
  a -= c;
  b += c;
  c -= second;
  d = second - d;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  size_t channels = p.inChannels;
  auto *padding = reinterpret_cast<int8_t *>(getWords(block) +
                                             block.rows * getWordsOfRow(p));
  __builtin_memset(padding, p.inputZero, channels);
  // The zero point cancels in all but the one element that has no difference.
  auto offset = static_cast<int16_t>(4 * p.inputZero);
  Place place(p, block.firstRow);
  for (size_t row = 0; row < block.rows; ++row, place.advance(p)) {
    const int8_t *pixels[16];
    for (size_t i = 0; i < 16; ++i) {
      size_t y = place.y + i / 4 - p.y.padding,
             x = place.x + i % 4 - p.x.padding;
      pixels[i] =
          y < p.y.input && x < p.x.input
              ? static_cast<const int8_t *>(block.input) +
                    ((place.image * p.y.input + y) * p.x.input + x) * channels
              : padding;
    }
    int16_t *to = getWords(block) + row * getWordsOfRow(p);
    for (size_t c = 0; c < channels; c += panelWidth) {
      Words v[16];
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) {
        for (size_t j = i; j < 16; j += 4)
          v[j] = loadWords(pixels[j] + c);
        transformInput(v[i], v[i + 4], v[i + 8], v[i + 12]);
      }
#pragma GCC unroll 4
      for (size_t i = 0; i < 16; i += 4)
        transformInput(v[i], v[i + 1], v[i + 2], v[i + 3]);
      v[5] -= offset;
#pragma GCC unroll 16
      for (size_t i = 0; i < 16; ++i)
        storeWords(to + i * channels + c, v[i]);
    }
  }
}

/// Makes four of the 16 planes: those of one `Line` of the transformed window.
/// Doing this in each run takes less time than reading them from memory would.
template <size_t Line>
static void transformWeights(const int8_t *taps, size_t planeSize,
                             int16_t *planes) {
  for (size_t i = 0; i < planeSize; i += panelWidth) {
    auto combine = [&](size_t column) {
      auto tap = [&](size_t line) {
        return loadWords(taps + (3 * line + column) * planeSize + i);
      };
      return Line == 0   ? tap(0)
             : Line == 1 ? tap(0) + tap(2) + tap(1)
             : Line == 2 ? tap(0) + tap(2) - tap(1)
                         : tap(2);
    };
    Words a = combine(0), b = combine(1), c = combine(2);
    storeWords(planes + i, a);
    storeWords(planes + planeSize + i, a + c + b);
    storeWords(planes + 2 * planeSize + i, a + c - b);
    storeWords(planes + 3 * planeSize + i, c);
  }
}

static Sums halve(Sums x) { return Sums(_mm256_srai_epi32(__m256i(x), 1)); }

/// Leaves the two results in `a` and `b`.
static void transformSums(Sums &a, Sums &b, Sums c, Sums d) {
  a += halve(b + c);
  b = halve(b - c) - d;
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  const Panel panel(p, block.output, index);
  size_t channels = p.inChannels, planeSize = channels * panelWidth;
  int16_t *rest = getWords(block) + block.rows * getWordsOfRow(p);
  auto *sums = reinterpret_cast<Sums(*)[16][2]>(rest);
  int16_t *planes = rest + block.rows * wordsOfSums;
  static constexpr decltype(&transformWeights<0>) transforms[] = {
      transformWeights<0>, transformWeights<1>, transformWeights<2>,
      transformWeights<3>};
  for (size_t i = 0; i < 16; ++i) {
    if (i % 4 == 0)
      transforms[i / 4](panel.getWeights(), planeSize, planes);
    multiplyPanel(getWords(block) + i * channels, block.rows, getWordsOfRow(p),
                  planes + i % 4 * planeSize, channels,
                  panel.getEnd(p) + i * (p.layout.panelBytes / 16),
                  p.layout.panelBytes / 16,
                  [=](size_t row, Sums low, Sums high) {
                    sums[row][i][0] = low;
                    sums[row][i][1] = high;
                  });
  }

  Place place(p, block.firstRow);
  for (size_t row = 0; row < block.rows; ++row, place.advance(p)) {
    Sums results[2][2][2];
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; ++half) {
      Sums m[16];
      for (size_t i = 0; i < 16; ++i)
        m[i] = sums[row][i][half];
      for (size_t i = 0; i < 4; ++i)
        transformSums(m[i], m[i + 4], m[i + 8], m[i + 12]);
      for (size_t y = 0; y < 2; ++y) {
        transformSums(m[4 * y], m[4 * y + 1], m[4 * y + 2], m[4 * y + 3]);
        results[y][0][half] = m[4 * y];
        results[y][1][half] = m[4 * y + 1];
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i)
      if (size_t y = place.y + i / 2, x = place.x + i % 2;
          y < p.y.output && x < p.x.output)
        panel.storeResults(p, (place.image * p.y.output + y) * p.x.output + x,
                           results[i / 2][i % 2][0], results[i / 2][i % 2][1]);
  }
}

const GemmKernel qopt_runtime::avx2Winograd{"avx2Winograd", layOut, pack,
                                            gather, multiply};
