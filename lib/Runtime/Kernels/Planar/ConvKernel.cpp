//===- ConvKernel.cpp - A float conv on a block of planes -----------------===//
//
// The lanes of a vector are neighbouring pixels, so neither the input nor the
// result is transposed, and the weight is read as it lies.
//
//===----------------------------------------------------------------------===//

#include "ConvKernel.h"
#include "Runtime/Kernels/Generic/Vectors.h"

using namespace qopt_runtime;

/// With three vectors of pixels, their sums fill most of the registers.
static constexpr size_t tileChannels = lanes == 16 ? 8 : 4;

static size_t least(size_t x, size_t y) { return x < y ? x : y; }

/// How many of the places `first + i * stride` lie before `limit`.
static size_t countBefore(size_t limit, size_t first, size_t stride) {
  return limit > first ? divideUp(limit - first, stride) : 0;
}

namespace {
/// The part of a line that lies in the input, if it starts at column `first` of
/// the padded input.
struct Span {
  Span(const GemmAxis &x, size_t first, size_t length) {
    begin = least(countBefore(x.padding, first, x.stride), length);
    end = least(countBefore(x.padding + x.input, first, x.stride), length);
    source = first + begin * x.stride - x.padding;
  }

  size_t begin, end, source;
};
} // namespace

/// These may go a vector too far. The input is padded, and what is gathered
/// next overwrites the excess.
static void clear(float *to, size_t count) {
#pragma GCC unroll 1
  for (size_t i = 0; i < count; i += lanes)
    store(to + i, Floats{});
}

static void copy(float *to, const float *from, size_t count, size_t stride,
                 size_t ahead) {
  if (stride != 1) {
    for (size_t i = 0; i < count; ++i)
      to[i] = from[i * stride];
    return;
  }
  for (size_t i = 0; i < count; i += lanes) {
    __builtin_prefetch(from + ahead + i, /*rw=*/0, /*locality=*/2);
    store(to + i, load(from + i));
    // Or the loop would become a call, which takes longer than a short line.
    asm("" ::: "memory");
  }
}

/// `plane` is null in the padding.
static void gatherSheet(const ConvProblem &p, const ConvBlock &block,
                        const float *plane, Span span, float *to) {
  const GemmAxis x = p.x, y = p.y;
  // The next channel lies too far off for the processor to foresee.
  size_t ahead = p.z.input * y.input * x.input;
  size_t columns = getLineLength(p, block), taps = block.rowsShare ? 1 : y.size,
         lines = countLines(p, block) / taps;
  for (size_t tap = 0; tap < taps; ++tap) {
    // Places in the padding wrap around, and so lie beyond the input.
    size_t row = block.firstRow * y.stride + tap * y.dilation - y.padding;
    for (size_t line = 0; line < lines;
         ++line, row += y.stride, to += columns) {
      if (!plane || row >= y.input || span.begin == span.end) {
        clear(to, columns);
        continue;
      }
      clear(to, span.begin);
      copy(to + span.begin, plane + row * x.input + span.source,
           span.end - span.begin, x.stride, ahead);
      clear(to + span.end, columns - span.end);
    }
  }
}

static void gather(const ConvProblem &p, const ConvBlock &block,
                   const float *input, float *sheets) {
  size_t stride = getSheetStride(p, block), planeSize = p.y.input * p.x.input,
         taps = block.columnsShare ? 1 : p.x.size;
  input += (block.image * p.groups + block.group) * p.inChannels * p.z.input *
           planeSize;
  for (size_t channel = 0; channel < p.inChannels; ++channel) {
    for (size_t i = 0; i < p.z.size; ++i) {
      size_t z = block.plane * p.z.stride + i * p.z.dilation - p.z.padding;
      const float *plane = z < p.z.input
                               ? input + (channel * p.z.input + z) * planeSize
                               : nullptr;
      for (size_t tap = 0; tap < taps; ++tap, sheets += stride)
        gatherSheet(p, block, plane,
                    Span(p.x,
                         block.firstColumn * p.x.stride + tap * p.x.dilation,
                         getLineLength(p, block)),
                    sheets);
    }
  }
}

namespace {
/// Where the products of a block find their operands, and leave their sums.
struct Operands {
  const float *sheets;
  /// Of each weight's input, from the first sheet.
  const size_t *offsets;
  size_t depth, pixels, resultStride;
  const float *weights, *biases;
  float *results;
};
} // namespace

static void locateInputs(const ConvProblem &p, const ConvBlock &block,
                         size_t *offsets) {
  size_t stride = getSheetStride(p, block),
         down = (block.rowsShare ? p.y.dilation : block.rows) *
                getLineLength(p, block),
         across = block.columnsShare ? p.x.dilation : stride,
         onward = block.columnsShare ? stride : p.x.size * stride;
  for (size_t plane = 0; plane < p.inChannels * p.z.size; ++plane)
    for (size_t i = 0; i < p.y.size; ++i)
      for (size_t j = 0; j < p.x.size; ++j)
        *offsets++ = plane * onward + i * down + j * across;
}

template <size_t Channels, size_t Vectors>
static void multiplyTile(const Operands &o, size_t channel, size_t pixel) {
  Floats sums[Channels][Vectors] = {};
  const float *weights = o.weights + channel * o.depth;
#pragma GCC unroll 1
  for (size_t k = 0; k < o.depth; ++k) {
    const float *from = o.sheets + o.offsets[k] + pixel;
#pragma GCC unroll 8
    for (size_t i = 0; i < Channels; ++i)
#pragma GCC unroll 8
      for (size_t j = 0; j < Vectors; ++j)
        sums[i][j] += load(from + j * lanes) * weights[i * o.depth + k];
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Channels; ++i) {
    float bias = o.biases ? o.biases[channel + i] : 0,
          *to = o.results + (channel + i) * o.resultStride + pixel;
#pragma GCC unroll 8
    for (size_t j = 0; j < Vectors; ++j)
      storeFloats(to + j * lanes, sums[i][j] + bias,
                  j + 1 < Vectors ? lanes : o.pixels - pixel - j * lanes);
  }
}

/// Adds the products of `Taps` rows of the window, from weight `first` on.
template <size_t Rows, size_t Taps>
static void addRowsOfWindow(const Operands &o, size_t first, size_t width,
                            size_t place, size_t lineLength, Floats *total) {
  Floats sums[Rows] = {};
#pragma GCC unroll 1
  for (size_t k = first; k < first + width; ++k) {
    const float *from = o.sheets + o.offsets[k] + place;
#pragma GCC unroll 16
    for (size_t line = 0; line < Rows + Taps - 1; ++line, from += lineLength) {
      Floats x = load(from);
#pragma GCC unroll 8
      for (size_t tap = 0; tap < Taps; ++tap)
        if (line >= tap && line - tap < Rows)
          sums[line - tap] += x * o.weights[k + tap * width];
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i)
    total[i] += sums[i];
}

/// With one result, each load would serve one product. So a tile is a vector of
/// several rows, in which it serves one for each row of the window.
template <size_t Rows>
static void slideTile(const ConvProblem &p, const ConvBlock &block,
                      const Operands &o, size_t row, size_t column) {
  Floats sums[Rows] = {};
  size_t length = getLineLength(p, block), width = p.x.size;
  for (size_t first = 0; first < o.depth; first += p.y.size * width)
    forEachTile<5>(p.y.size, [&](auto taps, size_t top) {
      addRowsOfWindow<Rows, decltype(taps)::value>(
          o, first + top * width, width, row * length + column, length, sums);
    });
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i)
    storeFloats(o.results + (row + i) * p.x.output + column,
                sums[i] + (o.biases ? *o.biases : 0), block.columns - column);
}

void qopt_runtime::QOPT_KERNEL(convolveBlock)(const ConvProblem &p,
                                              const ConvBlock &block,
                                              void *const *buffers,
                                              size_t *offsets, float *sheets) {
  gather(p, block, static_cast<const float *>(buffers[0]), sheets);
  locateInputs(p, block, offsets);
  size_t depth = p.inChannels * p.z.size * p.y.size * p.x.size;
  size_t first = block.group * p.outChannels,
         volume = p.z.output * p.y.output * p.x.output;
  Operands operands{
      sheets,
      offsets,
      depth,
      block.rows * block.columns,
      volume,
      static_cast<const float *>(buffers[1]) + first * depth,
      p.hasBias ? static_cast<const float *>(buffers[3]) + first : nullptr,
      static_cast<float *>(buffers[2]) +
          (block.image * p.groups * p.outChannels + first) * volume +
          (block.plane * p.y.output + block.firstRow) * p.x.output +
          block.firstColumn};
  if (block.columnsShare && block.rows > 1)
    return forEachTile<rowsOfSlide>(block.rows, [&](auto rows, size_t row) {
      for (size_t column = 0; column < block.columns; column += lanes)
        slideTile<decltype(rows)::value>(p, block, operands, row, column);
    });
  forEachTile<tileChannels>(p.outChannels, [&](auto channels, size_t channel) {
    // Few channels need more pixels to hide the latency of an FMA.
    constexpr size_t height = decltype(channels)::value;
    forEachTile<height <= 2 ? 6 : 3>(
        divideUp(operands.pixels, lanes), [&](auto vectors, size_t vector) {
          multiplyTile<height, decltype(vectors)::value>(operands, channel,
                                                         vector * lanes);
        });
  });
}
