//===- Avx2Chains.cpp - Bytes times bytes, with AVX2 ----------------------===//
//
// The inputs get 128 added, which makes them unsigned, and the sums start lower
// by what that adds. The products of a chain add up in 16 bits, which
// `qopt/Support/Chains.h` shows to be exact.
//
//===----------------------------------------------------------------------===//

#include "Avx2Tile.h"

#include "qopt/Support/Chains.h"

using namespace qopt_runtime;
using namespace qopt_runtime::avx2;

// After its header, a panel has the total of each channel's weights, then two
// bits for the unit of each chain, and then the weights in those units: for
// each quad of inputs, one vector for each half of the channels.

/// The bits of this many units fill a 16-bit lane.
static constexpr size_t unitsOfWord = 8;
/// A *slice* of this many chains stays in the first cache while all rows pass.
static constexpr size_t chainsOfSlice = 64;
/// A whole number of tiles of either height.
static constexpr size_t rowsOfTiles = 12;

namespace {
struct Sections {
  explicit Sections(const GemmProblem &p)
      : quads(divideUp(getDepth(p), 4)),
        chains(divideUp(quads, p.chainLength / 2)),
        weights(units + 2 * divideUp(chains, unitsOfWord)) {}

  size_t quads, chains;
  /// In vectors from the end of the header.
  static constexpr size_t units = 2;
  size_t weights;
};
} // namespace

/// After the rows come their sums, and the units of a slice.
static GemmLayout layOut(const GemmProblem &p) {
  Sections sections(p);
  // An odd number of vectors spreads the rows over the cache's sets.
  return {panelWidth,
          sizeof(PanelHeader) +
              (sections.weights + 2 * sections.quads) * sizeof(Ints),
          countPixels(p),
          rowsOfTiles,
          ((divideUp(getDepth(p), sizeof(Ints)) + 1) | 1) * sizeof(Ints),
          2 * sizeof(Ints),
          2 * chainsOfSlice * sizeof(Ints)};
}

/// The sum of each pair of bytes.
static Words addBytes(Bytes x) {
  return Words(_mm256_maddubs_epi16(_mm256_set1_epi8(1), __m256i(x)));
}

/// Divides the `count` vectors of a chain by their units, and gives the
/// logarithms of those. `lost` gains the bits that were not zero.
static Words takeUnits(Ints *weights, size_t count, Bytes &lost) {
  Words positive{}, negative{};
  for (size_t i = 0; i < count; ++i) {
    auto x = Bytes(weights[2 * i]);
    positive += addBytes(x & (x > 0));
    negative -= addBytes(x & (x < 0));
  }
  Words load = positive > negative ? positive : negative, shifts{};
  for (int16_t limit = mlir::qopt::chainCapacity;
       limit <= 4 * mlir::qopt::chainCapacity; limit *= 2) {
    Words isOver = load > limit;
    shifts -= isOver;
    for (size_t i = 0; i < count; ++i) {
      auto x = Bytes(weights[2 * i]);
      lost |= x & Bytes(isOver) & 1;
      weights[2 * i] = Ints(Bytes(isOver) != 0 ? x >> 1 : x);
    }
  }
  return shifts;
}

static bool packChains(const GemmProblem &p, const GemmFilters &filters,
                       char *panel) {
  Sections sections(p);
  size_t depth = getDepth(p), length = p.chainLength / 2;
  auto *header = reinterpret_cast<PanelHeader *>(panel);
  auto *totals = reinterpret_cast<Ints *>(header + 1);
  Ints *weights = totals + sections.weights;
  __builtin_memset(totals, 0, p.layout.panelBytes - sizeof(PanelHeader));
  for (size_t channel = 0; channel < filters.count; ++channel) {
    const int8_t *from = filters.data + channel * depth;
    char *to = reinterpret_cast<char *>(weights) + 4 * channel;
    for (size_t quad = 0; quad < depth / 4;
         ++quad, from += 4, to += 4 * panelWidth)
      __builtin_memcpy(to, from, 4);
    __builtin_memcpy(to, from, depth % 4);
  }

  Bytes lost{};
  for (size_t half = 0; half < 2; ++half) {
    for (size_t quad = 0; quad < sections.quads; ++quad)
      totals[half] += widen(Ints(addBytes(Bytes(weights[2 * quad + half]))));
    for (size_t chain = 0, quad = 0; chain < sections.chains;
         ++chain, quad += length) {
      size_t count =
          quad + length < sections.quads ? length : sections.quads - quad;
      totals[Sections::units + chain / unitsOfWord * 2 + half] |=
          Ints(Bits(takeUnits(weights + 2 * quad + half, count, lost))
               << chain % unitsOfWord * 2);
    }
    if (!p.hasFloatResult)
      reinterpret_cast<Sums *>(header->biases)[half] -=
          Sums(totals[half]) * static_cast<uint32_t>(p.inputZero + 128);
  }
  return _mm256_testz_si256(__m256i(lost), __m256i(lost)) != 0;
}

static void gather(const GemmProblem &p, const GemmBlock &block) {
  if (p.isDynamic)
    return quantizeRows(p, block, quantizeToBytes<INT8_MIN>);
  gatherUnsigned<sizeof(Ints)>(p, block);
}

/// Of the chain whose logarithm is in the lowest two `bits`.
static __m256i getUnits(Words bits) {
  // The upper byte of each lane looks up 0.
  return _mm256_shuffle_epi8(_mm256_set1_epi64x(0x08040201),
                             __m256i((bits & 3) | 0x400));
}

static void unpackUnits(const Ints *packed, size_t chains, Ints *units) {
  for (size_t first = 0; first < chains; first += unitsOfWord, packed += 2) {
    for (size_t half = 0; half < 2; ++half) {
      auto bits = Words(packed[half]);
      for (size_t i = first; i < first + unitsOfWord && i < chains;
           ++i, bits >>= 2)
        units[2 * i + half] = Ints(getUnits(bits));
    }
  }
}

namespace {
/// What becomes of a tile's sums.
enum class Finish : uint8_t { Sums, Bytes, Floats, DynamicFloats };

/// Some of the products of a block and a panel. Strides are in bytes.
struct Slice {
  const Panel &panel;
  const char *rows;
  size_t count, stride, quads;
  const Ints *weights, *units;
  /// What the sums of the first row start from, and how many vectors on those
  /// of the next are.
  const Ints *starts;
  size_t startStride;
  char *results;
  size_t resultStride;
  /// Those of a dynamic input's first row, or of a static input.
  const char *parameters;
  /// Each tile fetches `step` bytes from `next` on into the cache.
  const char *next;
  size_t step;
};
} // namespace

/// An order of instructions that fits the 16 registers. The compiler keeps it,
/// since they are volatile. A narrow panel needs only one of its `Halves`.
template <size_t Quads, size_t Halves, size_t Height>
[[gnu::always_inline]] static inline void
addChain(Ints (&sums)[Height][2], const char *rows, size_t stride,
         const Ints *weights, const Ints *units) {
  Ints chains[Height][2], factors[Quads][2];
  auto add = [&](size_t row, size_t quad) {
    Ints x;
    asm volatile("vpbroadcastd %1, %0"
                 : "=x"(x)
                 : "m"(*reinterpret_cast<const int32_t *>(rows + row * stride +
                                                          4 * quad)));
    for (size_t half = 0; half < Halves; ++half)
      (quad == 0 ? addQuads<true> : addQuads<false>)(chains[row][half], x,
                                                     factors[quad][half]);
  };
  // Either all the weights stay in registers, or all the chains do.
  constexpr bool keepsWeights = Height > 3;
#pragma GCC unroll 3
  for (size_t quad = 0; quad < Quads; ++quad) {
    for (size_t half = 0; half < Halves; ++half)
      asm volatile("vmovdqa %1, %0"
                   : "=x"(factors[quad][half])
                   : "m"(weights[2 * quad + half]));
#pragma GCC unroll 3
    for (size_t row = 0; row < (keepsWeights ? 0 : Height); ++row)
      add(row, quad);
  }
#pragma GCC unroll 4
  for (size_t row = 0; row < Height; ++row) {
#pragma GCC unroll 2
    for (size_t quad = 0; quad < (keepsWeights ? Quads : 0); ++quad)
      add(row, quad);
    for (size_t half = 0; half < Halves; ++half)
      asm volatile("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                   : "+x"(sums[row][half]), "+x"(chains[row][half])
                   : "m"(units[half]));
  }
}

template <Finish How, size_t Halves, size_t Height>
[[gnu::always_inline]] static inline void
finishTile(Slice &s, const Ints (&tile)[Height][2]) {
  auto sum = [&](size_t row, size_t half) {
    return Sums(tile[row][half % Halves]);
  };
#pragma GCC unroll 4
  for (size_t row = 0; row < Height; ++row, s.results += s.resultStride) {
    if constexpr (How == Finish::Sums) {
      for (size_t half = 0; half < 2; ++half)
        store(s.results + half * sizeof(Sums), sum(row, half));
    } else if constexpr (How == Finish::Bytes) {
      if (row % 2 != 0)
        continue;
      size_t other = row + 1 < Height ? row + 1 : row;
      __m256i bytes = s.panel.toBytes(
          {sum(row, 0), sum(row, 1), sum(other, 0), sum(other, 1)}, Halves);
      __m128i pixels[] = {_mm256_castsi256_si128(bytes),
                          _mm256_extracti128_si256(bytes, 1)};
      for (size_t i = 0; i <= other - row; ++i)
        __builtin_memcpy(s.results + i * s.resultStride, &pixels[i],
                         Halves * lanes);
    } else {
      auto [scale, zero] =
          *reinterpret_cast<const RowParameters *>(s.parameters);
      const auto *totals = reinterpret_cast<const Sums *>(s.panel.getWeights());
      Sums offset = How == Finish::DynamicFloats
                        ? Sums(roundToInts(splat(zero))) + 128
                        : Sums{};
      for (size_t half = 0; half < Halves; ++half)
        store(s.results + half * sizeof(Floats),
              s.panel.toReals(sum(row, half) - totals[half] * offset, half,
                              scale));
      s.parameters += How == Finish::DynamicFloats ? s.stride : 0;
    }
  }
}

template <Finish How, size_t Quads, size_t Halves,
          size_t Height = Quads == 3 ? 3 : 4>
[[gnu::noinline]] static void multiplySlice(const Slice &given) {
  // A copy, which no store to the result can change.
  Slice s = given;
  size_t chains = s.quads / Quads, rest = s.quads % Quads;
  for (; s.count >= Height; s.count -= Height, s.rows += Height * s.stride) {
    for (size_t i = 0; i < s.step; i += 64, s.next += 64)
      __builtin_prefetch(s.next, /*rw=*/0, /*locality=*/2);
    Ints sums[Height][2];
#pragma GCC unroll 4
    for (size_t row = 0; row < Height; ++row, s.starts += s.startStride)
      for (size_t half = 0; half < Halves; ++half)
        sums[row][half] = s.starts[half];
    const char *quads = s.rows;
    const Ints *weights = s.weights, *units = s.units;
#pragma GCC unroll 1
    for (const Ints *end = units + 2 * chains; units != end;
         quads += 4 * Quads, weights += 2 * Quads, units += 2)
      addChain<Quads, Halves>(sums, quads, s.stride, weights, units);
    if (Quads > 1 && rest == 1)
      addChain<1, Halves>(sums, quads, s.stride, weights, units);
    if (Quads > 2 && rest == 2)
      addChain<2, Halves>(sums, quads, s.stride, weights, units);
    finishTile<How, Halves>(s, sums);
  }
  if constexpr (Height > 1)
    if (s.count != 0)
      multiplySlice<How, Quads, Halves, Height - 1>(Slice(s));
}

template <Finish How>
static void multiplySlice(const Slice &slice, size_t quads, bool isNarrow) {
  static constexpr void (*kernels[][2])(const Slice &) = {
      {multiplySlice<How, 1, 2>, multiplySlice<How, 1, 1>},
      {multiplySlice<How, 2, 2>, multiplySlice<How, 2, 1>},
      {multiplySlice<How, 3, 2>, multiplySlice<How, 3, 1>}};
  kernels[quads - 1][isNarrow](slice);
}

/// Multiplies the last slice, and stores the results.
static void finishPanel(const GemmProblem &p, const GemmBlock &block,
                        size_t index, Slice &slice) {
  size_t size = p.hasFloatResult ? sizeof(float) : 1,
         stride = p.outChannels * size;
  size_t width = p.outChannels - index * panelWidth;
  char *results = static_cast<char *>(block.output) + block.firstRow * stride +
                  index * panelWidth * size;
  // Tiles store whole vectors, so a ragged panel takes the place of its sums.
  bool isRagged = width < panelWidth && width != lanes;
  if (!isRagged) {
    slice.results = results;
    slice.resultStride = stride;
  }
  RowParameters fixed{p.inputScale, 0};
  slice.parameters = reinterpret_cast<const char *>(
      p.isDynamic ? &locateParameters(p, block, 0) : &fixed);
  if (p.isDynamic)
    multiplySlice<Finish::DynamicFloats>(slice, p.chainLength / 2,
                                         width <= lanes);
  else if (p.hasFloatResult)
    multiplySlice<Finish::Floats>(slice, p.chainLength / 2, width <= lanes);
  else
    multiplySlice<Finish::Bytes>(slice, p.chainLength / 2, width <= lanes);
  for (size_t row = 0; isRagged && row < block.rows; ++row)
    __builtin_memcpy(results + row * stride,
                     slice.results + row * slice.resultStride, width * size);
}

[[gnu::noinline]] static void
multiplyRows(const GemmProblem &p, const GemmBlock &block, size_t index) {
  const Panel panel(p, block.output, index);
  Sections sections(p);
  const auto *totals = reinterpret_cast<const Ints *>(panel.getWeights());
  auto *sums =
      reinterpret_cast<Ints *>(block.scratch + block.rows * p.layout.rowStride);
  Ints *units = sums + 2 * block.rows, starts[2] = {};
  for (size_t half = 0; half < 2 && !p.isDynamic; ++half)
    starts[half] =
        Ints(p.hasFloatResult ? Sums(totals[half]) *
                                    static_cast<uint32_t>(-128 - p.inputZero)
                              : panel.getBias(half));

  size_t length = p.chainLength / 2,
         slices = divideUp(sections.chains, chainsOfSlice);
  size_t chains = roundUp(divideUp(sections.chains, slices), unitsOfWord);
  // For a lone tile, the processor fetches the weights better on its own.
  size_t share = p.layout.panelBytes / slices,
         tiles = block.rows / (length == 3 ? 3 : 4);
  size_t step =
      tiles < 2 || share < 1024 ? 0 : roundUp(divideUp(share, tiles), 64);
  const char *next = panel.getEnd(p);
  for (size_t chain = 0;; chain += chains, next += share) {
    size_t quad = chain * length;
    bool isLast = chain + chains >= sections.chains;
    unpackUnits(totals + Sections::units + chain / unitsOfWord * 2,
                isLast ? sections.chains - chain : chains, units);
    Slice slice{panel,
                block.scratch + 4 * quad,
                block.rows,
                p.layout.rowStride,
                isLast ? sections.quads - quad : chains * length,
                totals + sections.weights + 2 * quad,
                units,
                chain == 0 ? starts : sums,
                chain == 0 ? size_t(0) : 2,
                reinterpret_cast<char *>(sums),
                2 * sizeof(Sums),
                nullptr,
                next,
                step};
    if (isLast)
      return finishPanel(p, block, index, slice);
    multiplySlice<Finish::Sums>(slice, length,
                                p.outChannels - index * panelWidth <= lanes);
  }
}

/// A lone dynamic row, as in a step of a recurrent layer. It uses each unit
/// once, so those stay in registers.
template <size_t Quads>
[[gnu::noinline]] static void
multiplyRow(const GemmProblem &p, const GemmBlock &block, size_t index) {
  const Panel panel(p, block.output, index);
  size_t quads = divideUp(p.inChannels, 4);
  const auto *totals = reinterpret_cast<const Sums *>(panel.getWeights());
  const Sums *packed = totals + Sections::units;
  const auto *weights = reinterpret_cast<const __m256i *>(
      packed + 2 * divideUp(divideUp(quads, Quads), unitsOfWord));
  const char *row = block.scratch;
  Sums sums[2] = {};
  Words bits[2];
  auto add = [&](size_t count) {
    for (size_t half = 0; half < 2; ++half) {
      Words chain{};
      for (size_t i = 0; i < count; ++i)
        chain += Words(_mm256_maddubs_epi16(__m256i(broadcast(row + 4 * i)),
                                            weights[2 * i + half]));
      // The unit of a pair is 1 or 2, so one instruction gives its negative.
      if constexpr (Quads == 1)
        sums[half] -=
            Sums(_mm256_madd_epi16(__m256i(chain), __m256i(bits[half] | -2)));
      else
        sums[half] +=
            Sums(_mm256_madd_epi16(__m256i(chain), getUnits(bits[half])));
      bits[half] >>= 2;
    }
    row += 4 * count;
    weights += 2 * count;
  };
  auto loadBits = [&] {
    for (Words &own : bits) {
      own = Quads == 1 ? ~Words(*packed++) : Words(*packed++);
      // The compiler would move the negation into the loop.
      asm("" : "+x"(own));
    }
  };
  for (; quads >= unitsOfWord * Quads; quads -= unitsOfWord * Quads) {
    loadBits();
#pragma GCC unroll 8
    for (size_t i = 0; i < unitsOfWord; ++i) {
      add(Quads);
      // It would also do all the products first, and spill them.
      asm("" : "+x"(sums[0]), "+x"(sums[1]), "+x"(bits[0]), "+x"(bits[1]));
    }
  }
  if (quads != 0)
    loadBits();
  for (; quads >= Quads; quads -= Quads)
    add(Quads);
  if (quads != 0)
    add(quads);
  auto [scale, zero] = locateParameters(p, block, 0);
  auto offset = static_cast<uint32_t>(static_cast<int32_t>(zero) + 128);
  panel.storeReals(block.firstRow, sums[0] - totals[0] * offset,
                   sums[1] - totals[1] * offset, scale);
}

static void multiply(const GemmProblem &p, const GemmBlock &block,
                     size_t index) {
  (block.rows != 1 || !p.isDynamic ? multiplyRows
   : p.chainLength == 2            ? multiplyRow<1>
   : p.chainLength == 4            ? multiplyRow<2>
                                   : multiplyRow<3>)(p, block, index);
}

const GemmKernel qopt_runtime::avx2Chains{"avx2Chains", layOut, packChains,
                                          gather, multiply};
