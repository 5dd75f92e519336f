//===- Winograd.h - A 3 x 3 conv with fewer products ----------------------===//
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
// A `Set` stands for an instruction set. It has vectors of `Words` and `Sums`,
// the sizes used here, and the functions `load`, `multiply` and `store`.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_X86_WINOGRAD_H
#define QOPT_LIB_RUNTIME_KERNELS_X86_WINOGRAD_H

#include "Runtime/Kernels/Generic/GemmKernel.h"

namespace qopt_runtime::winograd {

/// A row is a *square* of results, and has a number in each *plane*.
inline constexpr size_t side = 4, reach = side + 2, planes = reach * reach;

namespace { // NOLINT(misc-anonymous-namespace-in-header): see GemmKernel.h.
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

/// The inputs lie by *slice* of channels, plane, row and channel, which is the
/// order in which they are read. Then come the sums, and one line of planes of
/// a slice's weights.
template <typename Set>
struct Scratch {
  Scratch(const GemmProblem &p, const GemmBlock &block)
      : width(getWidth(p)), plane(block.rows * width + wordsOfLine),
        inputs(reinterpret_cast<int16_t *>(block.scratch)),
        sums(reinterpret_cast<typename Set::Sums *>(
            inputs + divideUp(p.inChannels, width) * planes * plane)),
        weights(reinterpret_cast<int16_t *>(sums + Set::vectors * planes *
                                                       block.rows)) {}

  static size_t getWidth(const GemmProblem &p) {
    return roundUp(
        divideUp(p.inChannels, divideUp(p.inChannels, Set::channelsOfSlice)),
        Set::words);
  }

  /// A plane has a cache line to spare, to spread over the sets.
  static constexpr size_t wordsOfLine = 32;

  /// In words.
  size_t width, plane;
  int16_t *inputs;
  typename Set::Sums *sums;
  int16_t *weights;
};
} // namespace

static inline size_t countSquares(const GemmProblem &p) {
  return p.batch * divideUp(p.y.output, side) * divideUp(p.x.output, side);
}

/// Whether no input can take a channel's sum beyond 26 bits.
static inline bool hasSmallSums(const GemmProblem &p, const int8_t *filters) {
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

/// Whether the method is exact here. It need not be faster.
template <typename Set>
static bool fits(const GemmProblem &p, const int8_t *filters) {
  auto suits = [](const GemmAxis &axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return suits(p.y) && suits(p.x) && p.inChannels % Set::words == 0 &&
         hasSmallSums(p, filters);
}

/// After its header, a panel has each channel's two weights for each pair of
/// inputs.
template <typename Set>
static GemmLayout layOut(const GemmProblem &p) {
  size_t width = Scratch<Set>::getWidth(p),
         count = divideUp(p.inChannels, width) * planes;
  return {
      Set::panelWidth,
      Set::headerBytes + getDepth(p) * Set::panelWidth,
      countSquares(p),
      tileHeight,
      count * width * sizeof(int16_t),
      Set::vectors * planes * sizeof(typename Set::Sums),
      (count * Scratch<Set>::wordsOfLine + reach * width * Set::panelWidth) *
              sizeof(int16_t) +
          p.inChannels,
      0};
}

/// Multiplies six vectors, `stride` apart, by the matrix B.
template <typename Words>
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

template <typename Set>
static void gather(const GemmProblem &p, const GemmBlock &block) {
  const Scratch<Set> scratch(p, block);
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
         c += Set::words, within += Set::words) {
      if (within == scratch.width) {
        within = 0;
        slice += planes * scratch.plane;
      }
      typename Set::Words v[planes];
#pragma GCC unroll 6
      for (size_t i = 0; i < reach; ++i) {
#pragma GCC unroll 6
        for (size_t j = i; j < planes; j += reach)
          v[j] = Set::load(pixels[j] + c);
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
          __builtin_memcpy(to, &v[j], sizeof(v[j]));
      }
    }
  }
}

/// A row of the matrix G times 24, but the last times 12, which keeps the
/// product of two within 16 bits.
template <size_t Line, typename Words>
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
template <typename Set, size_t Line>
static void transformWeights(const int8_t *taps, size_t tapStride, size_t size,
                             int16_t *to) {
  using Words = typename Set::Words;
  for (size_t i = 0; i < size; i += Set::words) {
    auto combine = [&](size_t column) {
      auto tap = [&](size_t line) {
        return Set::load(taps + (3 * line + column) * tapStride + i);
      };
      return combineTaps<Line>(tap(0), tap(1), tap(2));
    };
    Words a = combine(0), b = combine(1), c = combine(2);
    Words line[] = {combineTaps<0>(a, b, c), combineTaps<1>(a, b, c),
                    combineTaps<2>(a, b, c), combineTaps<3>(a, b, c),
                    combineTaps<4>(a, b, c), combineTaps<5>(a, b, c)};
#pragma GCC unroll 6
    for (size_t j = 0; j < reach; ++j)
      __builtin_memcpy(to + j * size + i, &line[j], sizeof(Words));
  }
}

/// Multiplies six sums by the matrix A, and leaves the results in the first
/// four.
template <typename Sums>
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
template <typename Sums>
static Sums divideBy576(Sums x) {
  using Signed = decltype(x < x);
  return Sums(Signed(x * 0x38e38e39) >> 6);
}

template <typename Set>
static void finishSquares(const GemmProblem &p, const GemmBlock &block,
                          size_t index, const typename Set::Sums *sums) {
  using Sums = typename Set::Sums;
  constexpr size_t vectors = Set::vectors;
  const typename Set::Panel panel(p, block.output, index);
  Place place(p, block.firstRow);
  for (size_t row = 0; row < block.rows;
       ++row, place.advance(p), sums += vectors * planes) {
    Sums lines[side][reach * vectors];
#pragma GCC unroll 1
    for (size_t i = 0; i < vectors * reach; ++i) {
      Sums m[reach];
#pragma GCC unroll 6
      for (size_t y = 0; y < reach; ++y)
        m[y] = sums[vectors * reach * y + i];
      transformSums(m, 1);
#pragma GCC unroll 4
      for (size_t y = 0; y < side; ++y)
        lines[y][i] = m[y];
    }
    for (size_t y = 0; y < side && place.y + y < p.y.output; ++y) {
      Sums m[reach * vectors];
      __builtin_memcpy(m, lines[y], sizeof(m));
#pragma GCC unroll 4
      for (size_t i = 0; i < vectors; ++i)
        transformSums(m + i, vectors);
      size_t pixel =
          (place.image * p.y.output + place.y + y) * p.x.output + place.x;
      size_t count = p.x.output - place.x;
#pragma GCC unroll 2
      for (size_t x = 0; x < side; x += 2) {
        Sums pair[2 * vectors];
#pragma GCC unroll 8
        for (size_t i = 0; i < 2 * vectors; ++i)
          pair[i] = divideBy576(m[vectors * x + i]);
        if (x < count)
          Set::store(p, panel, pixel + x, pair, x + 1 < count ? 2 : 1);
      }
    }
  }
}

template <typename Set>
static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  const Scratch<Set> scratch(p, block);
  static constexpr decltype(&transformWeights<Set, 0>) transforms[] = {
      transformWeights<Set, 0>, transformWeights<Set, 1>,
      transformWeights<Set, 2>, transformWeights<Set, 3>,
      transformWeights<Set, 4>, transformWeights<Set, 5>};
  const int16_t *inputs = scratch.inputs;
  const char *panel = p.panels + index * p.layout.panelBytes,
             *next = panel + p.layout.panelBytes;
  const auto *taps = reinterpret_cast<const int8_t *>(panel + Set::headerBytes);
  for (size_t first = 0; first < p.inChannels; first += scratch.width) {
    size_t depth = first + scratch.width < p.inChannels ? scratch.width
                                                        : p.inChannels - first;
    size_t size = depth * Set::panelWidth;
    for (size_t i = 0; i < planes; ++i, inputs += scratch.plane) {
      if (i % reach == 0)
        transforms[i / reach](taps + first * Set::panelWidth,
                              p.inChannels * Set::panelWidth, size,
                              scratch.weights);
      // The planes of a slice fetch as much of the next panel as they read.
      for (const char *end = next + 9 * size / planes; next < end; next += 64)
        __builtin_prefetch(next, /*rw=*/0, /*locality=*/2);
      Set::multiply(inputs, block.rows, scratch.width,
                    scratch.weights + i % reach * size, depth,
                    scratch.sums + Set::vectors * i, /*adds=*/first != 0);
    }
  }
  finishSquares<Set>(p, block, index, scratch.sums);
}

} // namespace qopt_runtime::winograd

#endif // QOPT_LIB_RUNTIME_KERNELS_X86_WINOGRAD_H
