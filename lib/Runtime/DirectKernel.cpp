//===- DirectKernel.cpp - Multiply windows of the input by weights --------===//

#include "ProductTile.h"

using namespace qopt_runtime;

/// Writes whole vectors. What follows in the row overwrites the excess.
static void widen(const int8_t *from, size_t count, int16_t zero, int16_t *to) {
#pragma GCC unroll 1
  for (size_t i = 0; i < count; i += panelWidth)
    storeWords(to + i, loadWords(from + i) - zero);
}

static bool isPointwise(const ProductAxis &axis) {
  return axis.size == 1 && axis.stride == 1 && axis.output == axis.input;
}

static void gatherWindows(const ProductProblem &p, const ProductBlock &block) {
  const auto *input = static_cast<const int8_t *>(block.input);
  const ProductAxis y = p.y, x = p.x;
  size_t channels = p.inChannels, stride = p.rowStride;
  auto zero = static_cast<int16_t>(p.inputZero);
  int16_t *row = block.scratch, *end = row + block.rows * stride;
  if (isPointwise(y) && isPointwise(x)) {
    for (input += block.firstRow * channels; row != end;
         row += stride, input += channels)
      widen(input, channels, zero, row);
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
    int16_t *to = row;
    for (size_t i = 0; i < y.size; ++i) {
      for (size_t j = 0; j < x.size; j += taps, to += run) {
        size_t atY = top + i * y.dilation, atX = left + j * x.dilation;
        if (atY < y.input && atX < x.input)
          widen(input + (atY * x.input + atX) * channels, run, zero, to);
        else
          __builtin_memset(to, 0, run * sizeof(int16_t));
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

/// Those from `end` on are zero.
static __m256 loadFloats(const float *row, size_t index, size_t end) {
  if (index + 8 <= end)
    return _mm256_loadu_ps(row + index);
  __m256 rest{};
  for (size_t i = index; i < end; ++i)
    rest[i - index] = row[i];
  return rest;
}

/// Rounds as `choose_qparams` says, subtracts the zero point, and returns the
/// scale.
static float quantizeRow(const float *row, size_t count, int16_t *to) {
  __m256 lows{}, highs{};
  for (size_t i = 0; i < count; i += panelWidth) {
    __m256 first = loadFloats(row, i, count),
           second = loadFloats(row, i + 8, count);
    lows = _mm256_min_ps(_mm256_min_ps(first, second), lows);
    highs = _mm256_max_ps(_mm256_max_ps(first, second), highs);
  }
  float low = 0, high = 0;
  for (int i = 0; i < 8; ++i) {
    low = lows[i] < low ? lows[i] : low;
    high = highs[i] > high ? highs[i] : high;
  }
  float steps = low == high ? 1 : 255 / (high - low), scale = 1 / steps;
  low *= steps;
  high *= steps;
  float zero = (-128 + low) + (127 + high) > 0 ? -128 - low : 127 - high;
  zero = __builtin_rintf(zero > -128 ? (zero < 127 ? zero : 127) : -128);

  auto round = [&, factor = 1 / scale](size_t i) {
    __m256 scaled = loadFloats(row, i, count) * factor;
    return _mm256_cvtps_epi32(
        _mm256_min_ps(_mm256_max_ps(scaled, _mm256_set1_ps(-128 - zero)),
                      _mm256_set1_ps(127 - zero)));
  };
  for (size_t i = 0; i < count; i += panelWidth)
    storeWords(to + i, Words(_mm256_permute4x64_epi64(
                           _mm256_packs_epi32(round(i), round(i + 8)),
                           _MM_SHUFFLE(3, 1, 2, 0))));
  return scale;
}

/// It is kept in the row's spare words.
static int16_t *locateScale(const ProductProblem &p, const ProductBlock &block,
                            size_t row) {
  return block.scratch + (row + 1) * p.rowStride - 2;
}

static void gather(const ProductProblem &p, const ProductBlock &block) {
  if (!p.isDynamic)
    return gatherWindows(p, block);
  for (size_t row = 0; row < block.rows; ++row) {
    float scale = quantizeRow(static_cast<const float *>(block.input) +
                                  (block.firstRow + row) * p.inChannels,
                              p.inChannels, block.scratch + row * p.rowStride);
    __builtin_memcpy(locateScale(p, block, row), &scale, sizeof(scale));
  }
}

static void multiply(const ProductProblem &p, const ProductBlock &block,
                     size_t index) {
  const Panel panel(p, block.output, index);
  auto run = [&](const auto &finish) {
    multiplyPanel(block.scratch, block.rows, p.rowStride, panel.getWeights(),
                  p.y.size * p.x.size * p.inChannels, panel.getEnd(p),
                  p.panelBytes, finish);
  };
  size_t first = block.firstRow;
  if (!p.isDynamic)
    return run([=](size_t row, Sums low, Sums high) {
      panel.storeBytes(first + row, low, high);
    });
  run([&](size_t row, Sums low, Sums high) {
    float scale = 0;
    __builtin_memcpy(&scale, locateScale(p, block, row), sizeof(scale));
    panel.storeFloats(first + row, low, high, scale);
  });
}

const ProductKernel qopt_runtime::directKernel{gather, multiply};
