//===- NarrowConvKernel.cpp - A float conv with few channels --------------===//
//
// XNNPACK's float kernels work on 16 or 32 output channels, however few a group
// has. Here a panel is one group, in as many vectors as that needs.
//
//===----------------------------------------------------------------------===//

#include "FloatPanel.h"
#include "Gather.h"

#include "qopt/Target/NarrowConv.h"

using namespace qopt_runtime;
using mlir::qopt::maxNarrowWidth;

static_assert(maxNarrowWidth <= floatPanelWidth);

/// Enough sums to hide the latency of an FMA. More rows would spill their
/// addresses.
static constexpr size_t getTileRows(size_t vectors) {
  return vectors == 1 ? 8 : 6;
}

static size_t countVectors(const GemmProblem &p) {
  return divideUp(p.outChannels / p.groups, lanes);
}

static GemmLayout layOut(const GemmProblem &p) {
  // An odd number of cache lines spreads the rows over the cache's sets.
  size_t lines = (divideUp(getDepth(p) * sizeof(float), 64) + 1) | 1;
  return {p.outChannels / p.groups,
          floatHeaderBytes +
              getDepth(p) / p.groups * countVectors(p) * sizeof(Floats),
          countPixels(p), getTileRows(countVectors(p)), lines * 64, 0, 0, 1,
          // Each input meets few weights, so it must come from the first cache.
          size_t(1) << 14};
}

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  size_t depth = getDepth(p) / p.groups, stride = countVectors(p) * lanes,
         used = 2 * filters.count * sizeof(float);
  __builtin_memset(panel + used, 0, p.layout.panelBytes - used);
  auto *weights = reinterpret_cast<float *>(panel + floatHeaderBytes);
  for (size_t channel = 0; channel < filters.count; ++channel)
    for (size_t k = 0; k < depth; ++k)
      weights[k * stride + channel] =
          load<float>(filters.data + (channel * depth + k) * sizeof(float));
  return true;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  GemmProblem inBytes = p;
  inBytes.inChannels *= sizeof(float);
  gatherWindows<char>(
      inBytes, block,
      [](const int8_t *from, size_t count, char *to) {
#pragma GCC unroll 1
        for (size_t i = 0; i < count; i += sizeof(Floats))
          store(to + i, load(from + i));
      },
      [](size_t count, char *to) {
#pragma GCC unroll 1
        for (size_t i = 0; i < count; i += sizeof(Floats))
          store(to + i, Floats{});
      });
}

template <size_t Vectors>
static void multiplyAs(const GemmProblem &p, const GemmBlock &block,
                       size_t group) {
  const char *panel = p.panels + group * p.layout.panelBytes;
  size_t width = p.layout.panelWidth, channels = p.inChannels,
         stride = p.layout.rowStride / sizeof(float);
  // A lone group's taps are one run of inputs.
  size_t run = p.groups == 1 ? getDepth(p) : channels / p.groups,
         runs = p.groups == 1 ? 1 : p.y.size * p.x.size;
  forEachTile<getTileRows(Vectors)>(block.rows, [&](auto height, size_t top) {
    Floats sums[height][Vectors] = {};
    const auto *weights =
        reinterpret_cast<const Floats *>(panel + floatHeaderBytes);
    const float *first = reinterpret_cast<const float *>(block.scratch) +
                         top * stride + group * run;
    for (size_t i = 0; i < runs; ++i, first += channels) {
#pragma GCC unroll 1
      for (const float *x = first; x < first + run; ++x, weights += Vectors)
#pragma GCC unroll 12
        for (size_t row = 0; row < height; ++row)
          for (size_t j = 0; j < Vectors; ++j)
            sums[row][j] += weights[j] * x[row * stride];
    }
    Floats min = splat(p.min), max = splat(p.max);
    float *to = static_cast<float *>(block.output) +
                (block.firstRow + top) * p.outChannels + group * width;
#pragma GCC unroll 12
    for (size_t row = 0; row < height; ++row, to += p.outChannels)
      for (size_t j = 0; j < Vectors; ++j) {
        Floats x =
            sums[row][j] + load(panel + (width + j * lanes) * sizeof(float));
        storeFloats(to + j * lanes, lesser(max, greater(min, x)),
                    width - j * lanes);
      }
  });
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t group) {
  if constexpr (lanes < maxNarrowWidth)
    if (countVectors(p) == 2)
      return multiplyAs<2>(p, block, group);
  multiplyAs<1>(p, block, group);
}

const GemmKernel qopt_runtime::QOPT_KERNEL(narrowConv){
    QOPT_KERNEL_NAME(narrowConv), layOut, pack, gather, multiply};
