//===- WeightOnlyKernel.cpp - Float rows times constant weights -----------===//
//
// Weights in f16, or in 8 or 4 bits, become floats only in registers.
//
//===----------------------------------------------------------------------===//

#include "FloatPanel.h"

using namespace qopt_runtime;

static constexpr size_t tileRows = lanes == 16 ? 12 : 6;

/// The weights of a panel for one input.
static constexpr size_t getLineBytes(WeightType type) {
  return type == WeightType::Float  ? 8 * lanes
         : type == WeightType::Half ? 4 * lanes
         : type == WeightType::Int8 ? 2 * lanes
                                    : lanes;
}

/// Each group starts with its scales, unless it is the only one.
static size_t getScaleBytes(const GemmProblem &p) {
  return p.groupSize == p.inChannels ? 0 : 2 * sizeof(Floats);
}

static GemmLayout layOut(const GemmProblem &p) {
  size_t bytes = p.inChannels * getLineBytes(p.weights) +
                 p.inChannels / p.groupSize * getScaleBytes(p);
  return {floatPanelWidth,
          floatHeaderBytes + roundUp(bytes, sizeof(Floats)),
          countPixels(p),
          tileRows,
          p.inChannels * sizeof(float),
          0,
          0};
}

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  __builtin_memset(panel + floatHeaderBytes, 0,
                   p.layout.panelBytes - floatHeaderBytes);
  size_t depth = p.inChannels, groupSize = p.groupSize,
         lineBytes = getLineBytes(p.weights);
  for (size_t channel = 0; channel < filters.count; ++channel) {
    char *to = panel + floatHeaderBytes;
    for (size_t first = 0; first < depth; first += groupSize) {
      if (filters.scales)
        store(to + 4 * channel,
              filters.scales[(channel * depth + first) / groupSize]);
      to += getScaleBytes(p);
      auto forEachWeight = [&](auto write) {
        for (size_t k = first; k < first + groupSize; ++k, to += lineBytes)
          write(k);
      };
      auto copyAs = [&](auto word) {
        size_t bytes = sizeof(word);
        forEachWeight([&](size_t k) {
          store(to + bytes * channel,
                load<decltype(word)>(filters.data +
                                     bytes * (channel * depth + k)));
        });
      };
      if (p.weights == WeightType::Float)
        copyAs(uint32_t());
      else if (p.weights == WeightType::Half)
        copyAs(uint16_t());
      else if (p.weights == WeightType::Int8)
        copyAs(uint8_t());
      else
        forEachWeight([&](size_t k) {
          to[channel % lanes] |=
              static_cast<char>((readNibble(filters, depth, channel, k) ^ 8)
                                << channel / lanes * 4);
        });
    }
  }
  return true;
}

/// The rows are read where they lie.
static void gather(const GemmProblem &, const GemmBlock &) {}

template <WeightType Type>
static Floats readWeights(const char *line, size_t half) {
  if constexpr (Type == WeightType::Float)
    return load(line + half * sizeof(Floats));
  if constexpr (Type == WeightType::Half) {
#if QOPT_LANES == 16 && defined(__AVX512F__)
    return _mm512_cvtph_ps(load<__m256i>(line + 2 * half * lanes));
#elif QOPT_LANES == 8 && defined(__F16C__)
    return _mm256_cvtph_ps(load<__m128i>(line + 2 * half * lanes));
#else
    return __builtin_convertvector(load<Vector<Half>>(line + 2 * half * lanes),
                                   Floats);
#endif
  }
  Ints bytes = __builtin_convertvector(
      load<Vector<int8_t>>(line +
                           (Type == WeightType::Int8 ? half * lanes : 0)),
      Ints);
  if constexpr (Type == WeightType::Int4)
    return toFloats(half == 0 ? Ints(Bits(bytes) << 28) >> 28 : bytes >> 4);
  return toFloats(bytes);
}

/// Sets `sums` from `count` lines of weights, and moves on past those.
template <WeightType Type, size_t Height>
[[gnu::always_inline]] static inline void
multiplyGroup(const float *rows, size_t stride, const char *&lines,
              size_t count, Floats (&sums)[Height][2]) {
  // A low tile has too few sums to hide the latency, so it keeps several sets.
  constexpr size_t sets = Height == 1 ? 4 : Height < 4 ? 2 : 1;
  Floats parts[sets][Height][2] = {};
  auto add = [&](size_t set) {
    Floats weights[] = {readWeights<Type>(lines, 0),
                        readWeights<Type>(lines, 1)};
#pragma GCC unroll 12
    for (size_t row = 0; row < Height; ++row)
      for (size_t half = 0; half < 2; ++half)
        parts[set][row][half] += weights[half] * rows[row * stride];
    lines += getLineBytes(Type);
    ++rows;
  };
#pragma GCC unroll 1
  for (; count >= sets; count -= sets) {
    for (size_t i = 0; sets > 1 && i < sets * getLineBytes(Type); i += 64)
      prefetchAfter(lines + i);
#pragma GCC unroll 4
    for (size_t set = 0; set < sets; ++set)
      add(set);
  }
  for (; count > 0; --count)
    add(0);
#pragma GCC unroll 24
  for (size_t i = 0; i < 2 * Height; ++i) {
    sums[i / 2][i % 2] = parts[0][i / 2][i % 2];
    for (size_t set = 1; set < sets; ++set)
      sums[i / 2][i % 2] += parts[set][i / 2][i % 2];
  }
}

template <WeightType Type>
static void multiplyAs(const GemmProblem &p, const GemmBlock &block,
                       size_t panel) {
  size_t depth = p.inChannels, scaleBytes = getScaleBytes(p);
  forEachTile<tileRows>(block.rows, [&](auto height, size_t top) {
    size_t firstRow = block.firstRow + top;
    const float *rows =
        static_cast<const float *>(block.input) + firstRow * depth;
    const char *lines =
        p.panels + panel * p.layout.panelBytes + floatHeaderBytes;
    Floats totals[height][2] = {};
    for (size_t first = 0; first < depth; first += p.groupSize) {
      const char *scales = lines;
      lines += scaleBytes;
      Floats sums[height][2];
      multiplyGroup<Type, height>(rows + first, depth, lines, p.groupSize,
                                  sums);
      for (size_t half = 0; half < 2; ++half) {
        Floats scale =
            scaleBytes ? load(scales + half * sizeof(Floats)) : splat(1);
#pragma GCC unroll 12
        for (size_t row = 0; row < height; ++row)
          totals[row][half] += sums[row][half] * scale;
      }
    }
    for (size_t row = 0; row < height; ++row)
      finishRow(p, block.output, panel, firstRow + row, totals[row]);
  });
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t panel) {
  (p.weights == WeightType::Float  ? multiplyAs<WeightType::Float>
   : p.weights == WeightType::Half ? multiplyAs<WeightType::Half>
   : p.weights == WeightType::Int8
       ? multiplyAs<WeightType::Int8>
       : multiplyAs<WeightType::Int4>)(p, block, panel);
}

const GemmKernel qopt_runtime::QOPT_KERNEL(weightOnly){
    QOPT_KERNEL_NAME(weightOnly), layOut, pack, gather, multiply};
