//===- FourBitKernel.cpp - Dynamic int8 rows times 4-bit weights ----------===//
//
// The weights stay in 4 bits until they are in a register. They have 8 added,
// which makes them the unsigned operand, and each group's sum is corrected for
// that. A weight with one scale for each channel is in groups of scale 1.
//
//===----------------------------------------------------------------------===//

#include "FloatPanel.h"
#include "QuantizeRow.h"

using namespace qopt_runtime;

static constexpr size_t groupSize = 32;
/// Each half of a byte has a quad, so a group takes this many vectors for each
/// half of the panel.
static constexpr size_t vectorsOfGroup = groupSize / 8;
static constexpr size_t tileRows = lanes == 16 ? 6 : 4;

namespace {
struct Group {
  /// In bfloat16. The upper bits have those of the second half of the panel.
  Bits scales;
  Bits nibbles[vectorsOfGroup][2];
};

struct Weights {
  /// The sum of each channel's weights, which the input's zero point scales.
  Floats totals[2];

  const Group *getGroups() const {
    return reinterpret_cast<const Group *>(this + 1);
  }
};
} // namespace

static size_t countGroups(const GemmProblem &p) {
  return divideUp(p.inChannels, groupSize);
}

/// After a row's bytes come the sums of its groups, times -8.
static size_t locateOffsets(const GemmProblem &p) {
  return roundUp(p.inChannels, sizeof(Bytes));
}

static GemmLayout layOut(const GemmProblem &p) {
  return {floatPanelWidth,
          floatHeaderBytes + sizeof(Weights) + countGroups(p) * sizeof(Group),
          countPixels(p),
          tileRows,
          roundUp(locateOffsets(p) + 4 * countGroups(p) + sizeof(RowParameters),
                  64) |
              64,
          0,
          0};
}

static bool pack(const GemmProblem &p, const GemmFilters &filters,
                 char *panel) {
  __builtin_memset(panel + floatHeaderBytes, 0,
                   p.layout.panelBytes - floatHeaderBytes);
  auto *weights = reinterpret_cast<Weights *>(panel + floatHeaderBytes);
  auto *groups = reinterpret_cast<Group *>(weights + 1);
  size_t depth = p.inChannels;
  for (size_t channel = 0; channel < filters.count; ++channel) {
    size_t half = channel / lanes, lane = channel % lanes;
    double total = 0;
    for (size_t index = 0, k = 0; index < countGroups(p); ++index) {
      float scale = filters.scales
                        ? filters.scales[(channel * depth + k) / p.groupSize]
                        : 1;
      groups[index].scales[lane] |= load<uint32_t>(&scale) >> 16 << 16 * half;
      int32_t sum = 0;
      for (Bits(&vectors)[2] : groups[index].nibbles) {
        uint32_t octet = 0;
        for (size_t i = 0; i < 8; ++i, ++k) {
          uint32_t nibble =
              k < depth ? readNibble(filters, depth, channel, k) : 8;
          octet |= nibble << (i % 4 * 8 + i / 4 * 4);
          sum += static_cast<int32_t>(nibble) - 8;
        }
        vectors[half][lane] = octet;
      }
      total += static_cast<double>(scale) * sum;
    }
    weights->totals[half][lane] = static_cast<float>(total);
  }
  return true;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  quantizeRows(p, block, [&](const float *row, size_t count, char *to) {
    RowParameters chosen = quantizeToBytes<0>(row, count, to);
    for (size_t group = 0; group < countGroups(p); ++group) {
      // Compilers know an instruction for sums of unsigned bytes.
      int32_t sum = -128 * static_cast<int32_t>(groupSize);
      for (size_t i = 0; i < groupSize; ++i)
        sum += static_cast<uint8_t>(to[group * groupSize + i] ^ INT8_MIN);
      store(to + locateOffsets(p) + 4 * group, -8 * sum);
    }
    return chosen;
  });
}

/// 16 products of a nibble and a byte fit 16 bits.
template <size_t Height>
[[gnu::always_inline]] static inline void
multiplyGroup(const Group &group, const char *rows, size_t stride,
              Ints (&sums)[Height][2]) {
#pragma GCC unroll 8
  for (size_t quad = 0; quad < 2 * vectorsOfGroup; ++quad) {
    Ints nibbles[2];
    for (size_t half = 0; half < 2; ++half)
      nibbles[half] =
          Ints(group.nibbles[quad / 2][half] >> quad % 2 * 4 & 0x0f0f0f0f);
#pragma GCC unroll 6
    for (size_t row = 0; row < Height; ++row) {
      Ints bytes = broadcast(rows + row * stride + 4 * quad);
      for (size_t half = 0; half < 2; ++half)
        (quad == 0 ? addQuads<true> : addQuads<false>)(sums[row][half],
                                                       nibbles[half], bytes);
    }
  }
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t panel) {
  const auto &weights = *reinterpret_cast<const Weights *>(
      p.panels + panel * p.layout.panelBytes + floatHeaderBytes);
  size_t stride = p.layout.rowStride, groups = countGroups(p);
  forEachTile<tileRows>(block.rows, [&](auto height, size_t top) {
    const char *rows = block.scratch + top * stride,
               *offsets = rows + locateOffsets(p);
    Floats totals[height][2] = {};
    for (const Group *group = weights.getGroups(), *end = group + groups;
         group != end; ++group, rows += groupSize, offsets += 4) {
      for (size_t i = 0; top == 0 && i < sizeof(Group); i += 64)
        prefetchAfter(reinterpret_cast<const char *>(group) + i);
      Ints sums[height][2];
      multiplyGroup<height>(*group, rows, stride, sums);
      Floats scales[] = {Floats(group->scales << 16),
                         Floats(group->scales & 0xffff0000)};
#pragma GCC unroll 6
      for (size_t row = 0; row < height; ++row)
        for (size_t half = 0; half < 2; ++half)
          totals[row][half] += toFloats(widen(sums[row][half]) +
                                        broadcast(offsets + row * stride)) *
                               scales[half];
    }
#pragma GCC unroll 6
    for (size_t row = 0; row < height; ++row) {
      auto [scale, zero] = locateParameters(p, block, top + row);
      finishRow(p, block.output, panel, block.firstRow + top + row,
                {(totals[row][0] - weights.totals[0] * zero) * scale,
                 (totals[row][1] - weights.totals[1] * zero) * scale});
    }
  });
}

const GemmKernel qopt_runtime::QOPT_KERNEL(fourBits){
    QOPT_KERNEL_NAME(fourBits), layOut, pack, gather, multiply};
