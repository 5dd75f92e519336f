//===- Gather.h - Lay the rows of a GEMM's input out ----------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_GATHER_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_GATHER_H

#include "GemmKernel.h"

namespace qopt_runtime {

/// Fills each row with its pixel's window. `copy` takes a run of the input, its
/// length and its place; `pad` takes the last two. Both may go a vector too
/// far: the input is padded, and the next run overwrites the excess.
template <typename Element, typename Copy, typename Pad>
static void gatherWindows(const GemmProblem &p, const GemmBlock &block,
                          Copy copy, Pad pad) {
  const auto *input = static_cast<const int8_t *>(block.input);
  const GemmAxis y = p.y, x = p.x;
  size_t channels = p.inChannels, stride = p.layout.rowStride / sizeof(Element);
  auto *row = reinterpret_cast<Element *>(block.scratch);
  Element *end = row + block.rows * stride;
  auto isPointwise = [](const GemmAxis &axis) {
    return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
  };
  if (isPointwise(y) && isPointwise(x)) {
    for (input += block.firstRow * channels; row != end;
         row += stride, input += channels)
      copy(input, channels, row);
    return;
  }

  size_t column = block.firstRow % x.output, line = block.firstRow / x.output;
  input += line / y.output * y.input * x.input * channels;
  for (line %= y.output; row != end; row += stride) {
    // Positions in the padding wrap around, and so lie beyond the input.
    size_t top = line * y.stride - y.padding,
           left = column * x.stride - x.padding;
    bool isOneRun =
        x.dilation == 1 && left < x.input && left + x.size <= x.input;
    size_t taps = isOneRun ? x.size : 1, run = taps * channels;
    Element *to = row;
    if (isOneRun && top < y.input &&
        top + (y.size - 1) * y.dilation < y.input) {
      const int8_t *from = input + (top * x.input + left) * channels;
#pragma GCC unroll 1
      for (size_t i = 0; i < y.size;
           ++i, to += run, from += y.dilation * x.input * channels)
        copy(from, run, to);
    } else {
      for (size_t i = 0; i < y.size; ++i) {
        for (size_t j = 0; j < x.size; j += taps, to += run) {
          size_t atY = top + i * y.dilation, atX = left + j * x.dilation;
          if (atY < y.input && atX < x.input)
            copy(input + (atY * x.input + atX) * channels, run, to);
          else
            pad(run, to);
        }
      }
    }
    if (++column == x.output) {
      column = 0;
      if (++line == y.output) {
        line = 0;
        input += y.input * x.input * channels;
      }
    }
  }
}

template <size_t Size>
using Chunk [[gnu::vector_size(Size)]] = int8_t;

/// With `Size` below `Widest`, a chunk must hold any run.
template <size_t Size, size_t Widest>
static void gatherChunks(const GemmProblem &p, const GemmBlock &block) {
  auto storeUnsigned = [](char *to, Chunk<Size> chunk) {
    chunk ^= INT8_MIN;
    __builtin_memcpy(to, &chunk, Size);
  };
  Chunk<Size> padding = Chunk<Size>{} + static_cast<int8_t>(p.inputZero);
  gatherWindows<char>(
      p, block,
      [=](const int8_t *from, size_t count, char *to) {
        size_t end = Size < Widest ? 1 : count;
#pragma GCC unroll 1
        for (size_t i = 0; i < end; i += Size) {
          Chunk<Size> chunk;
          __builtin_memcpy(&chunk, from + i, Size);
          storeUnsigned(to + i, chunk);
        }
      },
      [=](size_t count, char *to) {
#pragma GCC unroll 1
        for (size_t i = 0; i < count; i += Size)
          storeUnsigned(to + i, padding);
      });
}

/// Gathers the windows with 128 added to each byte.
template <size_t Widest, size_t Size = 16>
static void gatherUnsigned(const GemmProblem &p, const GemmBlock &block) {
  // Whole vectors of a short run would mostly straddle two cache lines.
  if constexpr (Size < Widest)
    if (p.x.size * p.inChannels > Size)
      return gatherUnsigned<Widest, 2 * Size>(p, block);
  gatherChunks<Size, Widest>(p, block);
}

/// How a row of the input is quantized.
struct RowParameters {
  float scale, zero;
};

/// Rounds as `choose_qparams` says. The range includes 0.
static inline RowParameters chooseParameters(float low, float high) {
  float steps = low == high ? 1 : 255 / (high - low);
  low *= steps;
  high *= steps;
  float zero = (-128 + low) + (127 + high) > 0 ? -128 - low : 127 - high;
  return {1 / steps,
          __builtin_rintf(zero > -128 ? (zero < 127 ? zero : 127) : -128)};
}

/// Those of a dynamic input are kept at the end of the gathered row.
static inline RowParameters &
locateParameters(const GemmProblem &p, const GemmBlock &block, size_t row) {
  return reinterpret_cast<RowParameters *>(block.scratch +
                                           (row + 1) * p.layout.rowStride)[-1];
}

static inline RowParameters getParameters(const GemmProblem &p,
                                          const GemmBlock &block, size_t row) {
  return p.isDynamic
             ? locateParameters(p, block, row)
             : RowParameters{p.inputScale, static_cast<float>(p.inputZero)};
}

/// Calls `quantize` with each row of floats, its length and its place.
template <typename Quantize>
static void quantizeRows(const GemmProblem &p, const GemmBlock &block,
                         Quantize quantize) {
  for (size_t row = 0; row < block.rows; ++row)
    locateParameters(p, block, row) =
        quantize(static_cast<const float *>(block.input) +
                     (block.firstRow + row) * p.inChannels,
                 p.inChannels, block.scratch + row * p.layout.rowStride);
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GATHER_H
