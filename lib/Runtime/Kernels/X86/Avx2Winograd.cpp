//===- Avx2Winograd.cpp - A 3 x 3 conv with fewer products ----------------===//
//
// Winograd's F(4 x 4, 3 x 3) gives 16 results from 36 products instead of 144.
// The matrices A, B and G are from Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks" (2016).
//
// With G scaled to integers, the transforms of bytes fit 16 bits, and the
// results come out 576 times too large, modulo 2^32. That can be undone exactly
// if they fit 26 bits, which the weights show. So the sums are those of the
// direct form.
//
//===----------------------------------------------------------------------===//

#include "Avx2Tile.h"

using namespace qopt_runtime;
using namespace qopt_runtime::avx2;

/// A row is a *square* of results, and has a number in each *plane*.
static constexpr size_t side = 4, reach = side + 2, planes = reach * reach;
/// The transformed weights of a *slice* of channels stay in the first cache.
static constexpr size_t channelsOfSlice = 64;

namespace {
/// The top left corner of a row's square.
struct Place {
  Place(const GemmProblem &p, size_t row) {
    size_t across = divideUp(p.x.output, side),
           down = divideUp(p.y.output, side);
    image = row / across / down;
    y = row / across % down * side;
    x = row % across * side;
  }

  void advance(const GemmProblem &p) {
    x += side;
    if (x < p.x.output)
      return;
    x = 0;
    y += side;
    if (y < p.y.output)
      return;
    y = 0;
    ++image;
  }

  size_t image, y, x;
};

/// The inputs lie by slice, plane, row and channel, which is the order in which
/// they are read. Then come the sums, and one line of planes of the weights.
struct Scratch {
  Scratch(const GemmProblem &p, const GemmBlock &block)
      : width(getWidth(p)), plane(block.rows * width + 2 * panelWidth),
        inputs(getWords(block)),
        sums(reinterpret_cast<Sums *>(inputs + divideUp(p.inChannels, width) *
                                                   planes * plane)),
        weights(reinterpret_cast<int16_t *>(sums + 2 * planes * block.rows)) {}

  static size_t getWidth(const GemmProblem &p) {
    return roundUp(
        divideUp(p.inChannels, divideUp(p.inChannels, channelsOfSlice)),
        panelWidth);
  }

  /// In words. A plane has a cache line to spare, to spread over the sets.
  size_t width, plane;
  int16_t *inputs;
  Sums *sums;
  int16_t *weights;
};
} // namespace

static size_t countSquares(const GemmProblem &p) {
  return p.batch * divideUp(p.y.output, side) * divideUp(p.x.output, side);
}

/// Whether no input can take a channel's sum beyond 26 bits.
static bool hasSmallSums(const GemmProblem &p, const int8_t *filters) {
  constexpr int64_t limit = 1 << 25;
  auto depth = static_cast<int64_t>(getDepth(p));
  int64_t above = 127 - p.inputZero, below = 128 + p.inputZero;
  // The ends of the zero point's range are the worst.
  if (p.isOneImage) {
    above = 255;
    below = 0;
  }
  for (size_t channel = 0;
       depth * 255 * 128 >= limit && channel < p.outChannels;
       ++channel, filters += depth) {
    int32_t positive = 0, negative = 0;
    for (int64_t i = 0; i < depth; ++i) {
      positive += filters[i] > 0 ? filters[i] : 0;
      negative -= filters[i] < 0 ? filters[i] : 0;
    }
    if (above * positive + below * negative >= limit ||
        below * positive + above * negative >= limit)
      return false;
  }
  return true;
}

bool qopt_runtime::suitsWinograd(const GemmProblem &p, const int8_t *filters) {
  auto suits = [](const GemmAxis &axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // The transform of the weights costs about as much as three rows, and the
  // others add a quarter.
  return suits(p.y) && suits(p.x) && p.inChannels % panelWidth == 0 &&
         5 * (countSquares(p) + 3) < countPixels(p) && hasSmallSums(p, filters);
}

static GemmLayout layOut(const GemmProblem &p) {
  size_t width = Scratch::getWidth(p),
         count = divideUp(p.inChannels, width) * planes;
  GemmLayout layout = layOutWords(p, countSquares(p), count * width);
  layout.spareBytesOfRow = 2 * planes * sizeof(Sums);
  layout.spareBytes =
      (2 * count + reach * width) * sizeof(Words) + p.inChannels;
  layout.pixelsOfRow = 0;
  return layout;
}

/// Multiplies six vectors, `stride` apart, by the matrix B.
[[gnu::always_inline]] static inline void transformInputs(Words *v,
                                                          size_t stride) {
  Words a = v[0], b = v[stride], c = v[2 * stride], d = v[3 * stride],
        e = v[4 * stride], f = v[5 * stride];
  Words even = e - c, odd = d - b, steepEven = e - c * 4, steepOdd = d - b * 4;
  v[0] = (a - c) * 4 + even;
  v[stride] = steepEven + steepOdd;
  v[2 * stride] = steepEven - steepOdd;
  v[3 * stride] = even + odd * 2;
  v[4 * stride] = even - odd * 2;
  v[5 * stride] = f - d - odd * 4;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  const Scratch scratch(p, block);
  size_t channels = p.inChannels;
  auto *padding = reinterpret_cast<int8_t *>(scratch.weights);
  __builtin_memset(padding, p.inputZero, channels);
  // The zero point cancels in all planes but one.
  auto offset = static_cast<int16_t>(36 * p.inputZero);
  Place place(p, block.firstRow);
  for (size_t row = 0; row < block.rows; ++row, place.advance(p)) {
    const int8_t *pixels[planes];
    const int8_t *image = static_cast<const int8_t *>(block.input) +
                          place.image * p.y.input * p.x.input * channels;
    for (size_t i = 0, y = place.y - p.y.padding; i < reach; ++i, ++y)
      for (size_t j = 0, x = place.x - p.x.padding; j < reach; ++j, ++x)
        pixels[i * reach + j] = y < p.y.input && x < p.x.input
                                    ? image + (y * p.x.input + x) * channels
                                    : padding;
    int16_t *slice = scratch.inputs + row * scratch.width;
    for (size_t c = 0, within = 0; c < channels;
         c += panelWidth, within += panelWidth) {
      if (within == scratch.width) {
        within = 0;
        slice += planes * scratch.plane;
      }
      Words v[planes];
#pragma GCC unroll 6
      for (size_t i = 0; i < reach; ++i) {
#pragma GCC unroll 6
        for (size_t j = i; j < planes; j += reach)
          v[j] = loadWords(pixels[j] + c);
        transformInputs(v + i, reach);
      }
      int16_t *to = slice + within;
#pragma GCC unroll 6
      for (size_t i = 0; i < planes; i += reach) {
        transformInputs(v + i, 1);
        if (i == reach)
          v[i + 1] -= offset;
#pragma GCC unroll 6
        for (size_t j = i; j < i + reach; ++j, to += scratch.plane)
          storeWords(to, v[j]);
      }
    }
  }
}

/// A row of the matrix G times 24, but the last times 12, which keeps the
/// product of two within 16 bits.
template <size_t Line>
static Words combineTaps(Words a, Words b, Words c) {
  return Line == 0   ? a * 6
         : Line == 1 ? (a + c + b) * -4
         : Line == 2 ? (a + c - b) * -4
         : Line == 3 ? a + c * 4 + b * 2
         : Line == 4 ? a + c * 4 - b * 2
                     : c * 12;
}

/// Makes the planes of one `Line` of the transformed window, each of `size`
/// words. Doing this in each run takes less time than reading them from memory.
template <size_t Line>
static void transformWeights(const int8_t *taps, size_t tapStride, size_t size,
                             int16_t *to) {
  for (size_t i = 0; i < size; i += panelWidth) {
    auto combine = [&](size_t column) {
      auto tap = [&](size_t line) {
        return loadWords(taps + (3 * line + column) * tapStride + i);
      };
      return combineTaps<Line>(tap(0), tap(1), tap(2));
    };
    Words a = combine(0), b = combine(1), c = combine(2);
    Words line[] = {combineTaps<0>(a, b, c), combineTaps<1>(a, b, c),
                    combineTaps<2>(a, b, c), combineTaps<3>(a, b, c),
                    combineTaps<4>(a, b, c), combineTaps<5>(a, b, c)};
#pragma GCC unroll 6
    for (size_t j = 0; j < reach; ++j)
      storeWords(to + j * size + i, line[j]);
  }
}

/// Multiplies six sums by the matrix A, and leaves the results in the first
/// four.
[[gnu::always_inline]] static inline void transformSums(Sums *m,
                                                        size_t stride) {
  Sums near = m[stride] + m[2 * stride], nearOdd = m[stride] - m[2 * stride];
  Sums far = m[3 * stride] + m[4 * stride],
       farOdd = m[3 * stride] - m[4 * stride];
  m[0] += near + far;
  m[stride] = nearOdd + farOdd * 2;
  m[2 * stride] = near + far * 4;
  m[3 * stride] = nearOdd + farOdd * 8 + m[5 * stride] * 2;
}

/// Modulo 2^32, 9 has an inverse. The 64 costs the upper six bits.
static Sums divideBy576(Sums x) { return Sums(Ints(x * 0x38e38e39) >> 6); }

static void finishSquares(const GemmProblem &p, const GemmBlock &block,
                          const Panel &given, const Sums *sums) {
  const Panel panel = given;
  Place place(p, block.firstRow);
  for (size_t row = 0; row < block.rows;
       ++row, place.advance(p), sums += 2 * planes) {
    Sums lines[side][reach][2];
#pragma GCC unroll 1
    for (size_t i = 0; i < 2 * reach; ++i) {
      Sums m[reach];
#pragma GCC unroll 6
      for (size_t y = 0; y < reach; ++y)
        m[y] = sums[2 * reach * y + i];
      transformSums(m, 1);
#pragma GCC unroll 4
      for (size_t y = 0; y < side; ++y)
        lines[y][i / 2][i % 2] = m[y];
    }
    for (size_t y = 0; y < side && place.y + y < p.y.output; ++y) {
      Sums m[2 * reach];
      __builtin_memcpy(m, lines[y], sizeof(m));
      transformSums(m, 2);
      transformSums(m + 1, 2);
      size_t pixel =
          (place.image * p.y.output + place.y + y) * p.x.output + place.x;
      size_t count = p.x.output - place.x;
#pragma GCC unroll 2
      for (size_t x = 0; x < side; x += 2) {
        Sums pair[4];
        for (size_t i = 0; i < 4; ++i)
          pair[i] = divideBy576(m[2 * x + i]);
        if (x < count)
          panel.storePixels(p, pixel + x, pair, x + 1 < count ? 2 : 1);
      }
    }
  }
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  const Panel panel(p, block.output, index);
  const Scratch scratch(p, block);
  static constexpr decltype(&transformWeights<0>) transforms[] = {
      transformWeights<0>, transformWeights<1>, transformWeights<2>,
      transformWeights<3>, transformWeights<4>, transformWeights<5>};
  const int16_t *inputs = scratch.inputs;
  const char *next = panel.getEnd(p);
  for (size_t first = 0; first < p.inChannels; first += scratch.width) {
    size_t depth = first + scratch.width < p.inChannels ? scratch.width
                                                        : p.inChannels - first;
    size_t size = depth * panelWidth;
    for (size_t i = 0; i < planes; ++i, inputs += scratch.plane) {
      if (i % reach == 0)
        transforms[i / reach](panel.getWeights() + first * panelWidth,
                              p.inChannels * panelWidth, size, scratch.weights);
      // The planes of a slice fetch as much of the next panel as they read.
      for (const char *end = next + 9 * size / planes; next < end; next += 64)
        __builtin_prefetch(next, /*rw=*/0, /*locality=*/2);
      auto run = [&](auto finish) {
        multiplyPanel(inputs, block.rows, scratch.width,
                      scratch.weights + i % reach * size, depth, nullptr, 0,
                      finish);
      };
      Sums *sums = scratch.sums + 2 * i;
      if (first == 0)
        run([=](size_t row, Sums low, Sums high) {
          sums[2 * planes * row] = low;
          sums[2 * planes * row + 1] = high;
        });
      else
        run([=](size_t row, Sums low, Sums high) {
          sums[2 * planes * row] += low;
          sums[2 * planes * row + 1] += high;
        });
    }
  }
  finishSquares(p, block, panel, scratch.sums);
}

const GemmKernel qopt_runtime::avx2Winograd{"avx2Winograd", layOut, pack,
                                            gather, multiply};
