//===- DepthwiseKernel.cpp - A depthwise conv that sums in float ----------===//
//
// The weights are few, and are packed as floats. A row is a whole
// line of the result. With int8 inputs the sums are exact, up to 514 taps.
//
//===----------------------------------------------------------------------===//

#include "FloatPanel.h"

using namespace qopt_runtime;

/// Enough sums to hide the latency of an FMA.
static constexpr size_t tileWidth = 8;

static GemmLayout layOut(const GemmProblem &p) {
  return {floatPanelWidth,
          floatHeaderBytes + 2 * p.y.size * p.x.size * sizeof(Floats),
          p.batch * p.y.output,
          1,
          sizeof(Floats),
          0,
          0,
          p.x.output};
}

static float readWeight(const GemmProblem &p, const GemmFilters &filters,
                        size_t channel, size_t tap) {
  size_t taps = p.y.size * p.x.size, index = channel * taps + tap;
  switch (p.weights) {
  case WeightType::Int8:
    return filters.data[index];
  case WeightType::Int4:
    return static_cast<float>(readNibble(filters, taps, channel, tap)) - 8;
  case WeightType::Half:
    return load<Half>(filters.data + 2 * index);
  case WeightType::Float:
    break;
  }
  return load<float>(filters.data + 4 * index);
}

/// Each half of the panel has a vector for each tap.
static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  size_t taps = p.y.size * p.x.size;
  auto *header = reinterpret_cast<Floats *>(panel);
  Floats *weights = header + 4;
  __builtin_memset(weights, 0, 2 * taps * sizeof(Floats));
  for (size_t channel = 0; channel < filters.count; ++channel)
    for (size_t tap = 0; tap < taps; ++tap)
      weights[channel / lanes * taps + tap][channel % lanes] =
          readWeight(p, filters, channel, tap);
  for (size_t half = 2; half < 4 && !p.hasFloatResult; ++half)
    header[half] = toFloats(Ints(header[half]));
  return true;
}

/// The lines are read where they lie.
static void gather(const GemmProblem &, const GemmBlock &) {}

static Floats read(const float *from, int32_t) { return load(from); }

static Floats read(const int8_t *from, int32_t zero) {
  return toFloats(__builtin_convertvector(load<Vector<int8_t>>(from), Ints) -
                  zero);
}

namespace {
/// What a tile reads. Positions in the padding wrap around, and so lie beyond
/// the input.
template <typename Element>
struct Source {
  const Element *image;
  size_t top, left;
  const Floats *weights;
};
} // namespace

/// Whether a tile that is inside takes the zero point from its sums at the
/// start, and not from every input. That pays only for a large window.
template <typename Element, size_t Size>
static constexpr bool subtractsOnce =
    std::is_same_v<Element, int8_t> && Size >= 7;

/// What the input's zero point adds to each sum of a tile that is inside.
template <typename Element>
static Floats sumZeroPoint(const GemmProblem &p, Source<Element> s) {
  Floats total = {};
  for (size_t i = 0, y = s.top; i < p.y.size;
       ++i, y += p.y.dilation, s.weights += p.x.size) {
    if (y >= p.y.input)
      continue;
    Floats row = {};
    for (size_t tap = 0; tap < p.x.size; ++tap)
      row += s.weights[tap];
    total += row;
  }
  return total * static_cast<float>(p.inputZero);
}

/// With the window's `Size` and `Stride` known, each input is read once for
/// all the sums that it goes into. They are 0 for any other window.
template <size_t Size, size_t Stride, bool IsInside, typename Element>
[[gnu::always_inline]] static inline void
sumTile(const GemmProblem &p, Source<Element> s, Floats (&sums)[tileWidth]) {
  size_t channels = p.inChannels, width = p.x.input;
  int32_t zero = IsInside && subtractsOnce<Element, Size> ? 0 : p.inputZero;
  for (size_t i = 0, y = s.top; i < p.y.size;
       ++i, y += p.y.dilation, s.weights += p.x.size) {
    if (y >= p.y.input)
      continue;
    size_t place = (y * width + s.left) * channels;
    if constexpr (Size != 0) {
#pragma GCC unroll 32
      for (size_t x = 0; x < (tileWidth - 1) * Stride + Size;
           ++x, place += channels) {
        if (!IsInside && s.left + x >= width)
          continue;
        Floats input = read(s.image + place, zero);
#pragma GCC unroll 8
        for (size_t tap = 0; tap < Size; ++tap)
          if (x >= tap && (x - tap) % Stride == 0 &&
              (x - tap) / Stride < tileWidth)
            sums[(x - tap) / Stride] += input * s.weights[tap];
      }
    } else {
      for (size_t tap = 0; tap < p.x.size; ++tap) {
#pragma GCC unroll 8
        for (size_t pixel = 0, x = tap * p.x.dilation; pixel < tileWidth;
             ++pixel, x += p.x.stride)
          if (IsInside || s.left + x < width)
            sums[pixel] +=
                read(s.image + (place + x * channels), zero) * s.weights[tap];
      }
    }
  }
}

/// Stores `count` pixels of the panel's `width` channels, from `place` on.
[[gnu::always_inline]] static inline void
storeBytes(const GemmProblem &p, const Floats (&steps)[2][tileWidth],
           int8_t *to, size_t count, size_t width) {
  auto least = static_cast<int8_t>(static_cast<int32_t>(p.min) + p.outputZero);
  auto zero = static_cast<int16_t>(p.outputZero);
  size_t stride = p.outChannels;
  auto storePixel = [=](int8_t *place, const int8_t *bytes) {
    if (width >= floatPanelWidth)
      __builtin_memcpy(place, bytes, floatPanelWidth);
    else if (width == lanes)
      __builtin_memcpy(place, bytes, lanes);
    else
      __builtin_memcpy(place, bytes, width);
  };
#pragma GCC unroll 4
  for (size_t x = 0; x < tileWidth; x += 2, to += 2 * stride) {
    if (x >= count)
      break;
    Bytes bytes =
        narrow({roundToInts(steps[0][x]), roundToInts(steps[1][x]),
                roundToInts(steps[0][x + 1]), roundToInts(steps[1][x + 1])},
               zero);
    bytes = bytes < least ? least : bytes;
    storePixel(to, reinterpret_cast<const int8_t *>(&bytes));
    if (x + 1 < count)
      storePixel(to + stride,
                 reinterpret_cast<const int8_t *>(&bytes) + floatPanelWidth);
  }
}

template <typename Element, size_t Size, size_t Stride>
static void multiplyLine(const GemmProblem &given, const GemmBlock &block,
                         size_t panel) {
  // A copy, which no store to the result can change.
  const GemmProblem p = given;
  const auto *header =
      reinterpret_cast<const Floats *>(p.panels + panel * p.layout.panelBytes);
  size_t first = panel * floatPanelWidth, width = p.outChannels - first;
  const Element *image =
      static_cast<const Element *>(block.input) + first +
      block.firstRow / p.y.output * p.y.input * p.x.input * p.inChannels;
  size_t top = block.firstRow % p.y.output * p.y.stride - p.y.padding;
  size_t reach =
      (tileWidth - 1) * p.x.stride + (p.x.size - 1) * p.x.dilation + 1;
  float inputScale = std::is_same_v<Element, float> ? 1 : p.inputScale;
  // The same for all of the line's tiles that are inside.
  Floats starts[2] = {};
  bool hasStarts = false;
  for (size_t x = 0; x < p.x.output; x += tileWidth) {
    size_t left = x * p.x.stride - p.x.padding,
           place = (block.firstRow * p.x.output + x) * p.outChannels + first;
    size_t count = p.x.output - x < tileWidth ? p.x.output - x : tileWidth;
    bool isInside = left < p.x.input && left + reach <= p.x.input;
    Floats steps[2][tileWidth];
    for (size_t half = 0; half < 2; ++half) {
      Floats sums[tileWidth] = {}, scale = header[half],
             bias = header[2 + half];
      Source<Element> source{image + half * lanes, top, left,
                             header + 4 + half * p.y.size * p.x.size};
      if (half * lanes < width && isInside) {
        if (subtractsOnce<Element, Size> && !hasStarts)
          starts[half] -= sumZeroPoint(p, source);
#pragma GCC unroll 8
        for (Floats &sum : sums)
          sum = subtractsOnce<Element, Size> ? starts[half] : Floats{};
        sumTile<Size, Stride, true>(p, source, sums);
      } else if (half * lanes < width) {
        sumTile<Size, Stride, false>(p, source, sums);
      }
      if (!p.hasFloatResult) {
#pragma GCC unroll 8
        for (size_t i = 0; i < tileWidth; ++i)
          steps[half][i] = lesser((sums[i] + bias) * scale, splat(p.max));
      } else if (half * lanes < width) {
        float *to = static_cast<float *>(block.output) + place + half * lanes;
        scale *= inputScale;
#pragma GCC unroll 8
        for (size_t i = 0; i < tileWidth; ++i)
          if (i < count)
            storeFloats(to + i * p.outChannels,
                        lesser(splat(p.max),
                               greater(splat(p.min), sums[i] * scale + bias)),
                        width - half * lanes);
      }
    }
    hasStarts |= isInside;
    if (!p.hasFloatResult)
      storeBytes(p, steps, static_cast<int8_t *>(block.output) + place, count,
                 width);
  }
}

template <typename Element>
static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t panel) {
  auto is = [&](size_t size, size_t stride) {
    return p.x.size == size && p.x.stride == stride && p.x.dilation == 1;
  };
  (is(3, 1)   ? multiplyLine<Element, 3, 1>
   : is(3, 2) ? multiplyLine<Element, 3, 2>
   : is(5, 1) ? multiplyLine<Element, 5, 1>
   : is(5, 2) ? multiplyLine<Element, 5, 2>
   : is(7, 1) ? multiplyLine<Element, 7, 1>
              : multiplyLine<Element, 0, 0>)(p, block, panel);
}

const GemmKernel qopt_runtime::QOPT_KERNEL(floatDepthwise){
    QOPT_KERNEL_NAME(floatDepthwise), layOut, pack, gather, multiply<float>};
const GemmKernel qopt_runtime::QOPT_KERNEL(byteDepthwise){
    QOPT_KERNEL_NAME(byteDepthwise), layOut, pack, gather, multiply<int8_t>};
