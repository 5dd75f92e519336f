//===- Observer.cpp - Streaming statistics of a value ---------------------===//
//
// Counting every value would take longer than computing it. What decides a
// range are the outermost values, so only those are all counted. The rest is
// estimated from a sample, which depends on nothing but the tensor.
//
//===----------------------------------------------------------------------===//

#include "qopt/Runtime/Observer.h"

#include "qopt/Support/Clones.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

using namespace qopt_runtime;

/// A smaller tensor is counted exactly.
static constexpr size_t minSampledCount = 1 << 12;
/// The floats of a cache line. One line of every `sampling` is sampled.
static constexpr size_t lineSize = 16, sampling = 16;
/// The range of this many values leaves out about one in as many on each side.
static constexpr size_t maxProbes = 512;

namespace {
/// A range of floats, as integers that order as they do. NaN lies beyond
/// infinity.
struct KeyRange {
  /// This is its own inverse.
  static int32_t toKey(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

  static float toFloat(int32_t key) {
    int32_t bits = toKey(key);
    float value;
    std::memcpy(&value, &bits, sizeof(value));
    return value;
  }

  void include(int32_t bits) {
    min = std::min(min, toKey(bits));
    max = std::max(max, toKey(bits));
  }

  bool excludes(int32_t bits) const {
    return toKey(bits) < min || toKey(bits) > max;
  }

  int32_t min = INT32_MAX, max = INT32_MIN;
};
} // namespace

static size_t getBin(int32_t bits) { return static_cast<uint32_t>(bits) >> 16; }

/// Scatters consecutive numbers, so that samples fall on all channels.
static size_t scatter(size_t number) {
  return number * 0x9e3779b97f4a7c15 >> 32;
}

/// Counts the values of whole lines that lie outside `inner`, and returns the
/// range of those and of `inner`.
QOPT_VECTOR_CLONES static KeyRange countOutermost(const int32_t *bits,
                                                  size_t count, KeyRange inner,
                                                  uint64_t *histogram) {
  KeyRange all = inner;
  for (const int32_t *line = bits; line != bits + count; line += lineSize) {
    uint32_t outside = 0;
#pragma GCC unroll 1
    for (size_t i = 0; i < lineSize; ++i)
      outside |= static_cast<uint32_t>(inner.excludes(line[i])) << i;
    for (; outside != 0; outside &= outside - 1) {
      int32_t value = line[__builtin_ctz(outside)];
      all.include(value);
      ++histogram[getBin(value)];
    }
  }
  return all;
}

/// Counts the values inside `inner` from one line of every `sampling`.
QOPT_VECTOR_CLONES static void countSample(const int32_t *bits, size_t count,
                                           KeyRange inner,
                                           uint64_t *histogram) {
  // To spare a branch, the others go to a bin of NaN, which is then restored.
  constexpr uint16_t spare = UINT16_MAX;
  uint64_t countOfSpare = histogram[spare];
  for (size_t first = 0; first < count / lineSize; first += sampling) {
    const int32_t *line = bits + (first + scatter(first) % sampling) * lineSize;
    std::array<uint16_t, lineSize> bins;
#pragma GCC unroll 1
    for (size_t i = 0; i < lineSize; ++i)
      bins[i] = inner.excludes(line[i]) ? spare : getBin(line[i]);
    // In registers, a bin does not wait for the store before it.
    std::array<uint64_t, lineSize / 4> packed;
    std::memcpy(packed.data(), bins.data(), sizeof(bins));
    for (uint64_t four : packed)
      for (int shift = 0; shift < 64; shift += 16)
        histogram[static_cast<uint16_t>(four >> shift)] += sampling;
  }
  histogram[spare] = countOfSpare;
}

/// `count` is a multiple of `lineSize * sampling`.
static KeyRange countBySampling(const int32_t *bits, size_t count,
                                uint64_t *histogram) {
  KeyRange inner;
  for (size_t probe = 0; probe < std::min(maxProbes, count / 64); ++probe)
    inner.include(bits[(scatter(probe) >> 8) * count >> 24]);
  KeyRange all = countOutermost(bits, count, inner, histogram);
  countSample(bits, count, inner, histogram);
  return all;
}

template <size_t Rows>
[[gnu::always_inline]] static inline void
addRowsTogether(const float *values, size_t width, float *__restrict least,
                float *__restrict greatest, float *__restrict sums,
                float *__restrict squares) {
  for (size_t i = 0; i < width; ++i) {
    float low = least[i], high = greatest[i], sum = 0, square = 0;
    for (size_t row = 0; row < Rows; ++row) {
      float value = values[row * width + i];
      low = std::min(low, value);
      high = std::max(high, value);
      sum += value;
      square += value * value;
    }
    least[i] = low;
    greatest[i] = high;
    sums[i] += sum;
    squares[i] += square;
  }
}

/// Adds `rows` rows of `width` values to the figures of each column.
QOPT_VECTOR_CLONES static void addRows(const float *values, size_t rows,
                                       size_t width, float *__restrict least,
                                       float *__restrict greatest,
                                       float *__restrict sums,
                                       float *__restrict squares) {
  // Storing the figures is what takes the time, so several rows share a store.
  constexpr size_t together = 4;
  for (; rows >= together; rows -= together, values += together * width)
    addRowsTogether<together>(values, width, least, greatest, sums, squares);
  for (; rows > 0; --rows, values += width)
    addRowsTogether<1>(values, width, least, greatest, sums, squares);
}

using Channel = Observation::Channel;

static void include(Channel &channel, const Channel &other) {
  channel = {std::min(channel.min, other.min), std::max(channel.max, other.max),
             channel.sum + other.sum,
             channel.sumOfSquares + other.sumOfSquares};
}

static std::vector<Channel> measureChannels(const float *values, size_t count,
                                            size_t width, size_t run) {
  std::vector<Channel> channels(width);
  // The least, the greatest, the sum and the sum of squares of each column.
  std::vector<float> columns;
  // Long rows fill the vectors, and sums in `float` stay precise for this many.
  constexpr size_t rowSize = 256, maxRows = 4096;
  auto add = [&](const float *first, size_t size, size_t firstChannel,
                 size_t period) {
    size_t longest = (rowSize + period - 1) / period * period;
    while (size >= period) {
      size_t length = std::min(longest, size - size % period),
             rows = std::min(size / length, maxRows);
      columns.assign(4 * length, 0);
      float *least = columns.data(), *greatest = least + length,
            *sums = greatest + length, *squares = sums + length;
      addRows(first, rows, length, least, greatest, sums, squares);
      for (size_t start = 0; start < length; start += period)
        for (size_t i = 0; i < period; ++i)
          include(channels[firstChannel + i],
                  {least[start + i], greatest[start + i], sums[start + i],
                   squares[start + i]});
      first += rows * length;
      size -= rows * length;
    }
  };
  if (run == 1)
    add(values, count, 0, width);
  else
    for (size_t plane = 0; plane < count / run; ++plane)
      add(values + plane * run, run, plane % width, 1);
  return channels;
}

/// Moves the counts that are not 0 out of `histogram`.
static void takeCounts(uint64_t *histogram,
                       std::vector<std::pair<uint16_t, uint64_t>> &counts) {
  // Nearly all bins are empty, and are passed over many at a time.
  constexpr size_t together = 64;
  for (size_t first = 0; first < histogramBins; first += together) {
    uint64_t any = 0;
    for (size_t i = 0; i < together; ++i)
      any |= histogram[first + i];
    for (size_t bin = first; any != 0 && bin < first + together; ++bin)
      if (histogram[bin] != 0)
        counts.emplace_back(bin, std::exchange(histogram[bin], 0));
  }
}

bool Observer::observe(const float *values, size_t count, size_t width,
                       size_t run, bool skipsInfinity) {
  if (count == 0)
    return true;
  // Between calls it holds zeros.
  static thread_local std::vector<uint64_t> scratch(histogramBins);
  Sighting &seen = sightings.emplace_back();
  // With room for every bin, nothing throws while the scratch holds counts.
  seen.counts.reserve(std::min(count, histogramBins));

  const auto *bits = reinterpret_cast<const int32_t *>(values);
  size_t sampled =
      count < minSampledCount ? 0 : count - count % (lineSize * sampling);
  KeyRange range =
      sampled ? countBySampling(bits, sampled, scratch.data()) : KeyRange();
  if (sampled)
    takeCounts(scratch.data(), seen.counts);
  for (size_t i = sampled; i < count; ++i) {
    range.include(bits[i]);
    seen.counts.emplace_back(getBin(bits[i]), 1);
  }
  seen.counts.shrink_to_fit();
  seen.least = KeyRange::toFloat(range.min);
  seen.greatest = KeyRange::toFloat(range.max);
  if (width != 0 && run != 0 && width <= count / run) {
    seen.channels = measureChannels(values, count, width, run);
    seen.channelCount = count / width;
  }
  if (std::isfinite(seen.least) && std::isfinite(seen.greatest))
    return true;
  bool hasNaN = std::isnan(seen.least) || std::isnan(seen.greatest);
  sightings.pop_back();
  return skipsInfinity && !hasNaN;
}

void Observer::commitRun() {
  for (const Sighting &seen : sightings) {
    min = std::min(min, seen.least);
    max = std::max(max, seen.greatest);
    float weight = std::exchange(sawData, true) ? rate : 1;
    averageMin = averageMin * (1 - weight) + seen.least * weight;
    averageMax = averageMax * (1 - weight) + seen.greatest * weight;
    for (auto [bin, count] : seen.counts) {
      std::vector<uint64_t> &octave = histogram[bin / binsOfOctave];
      octave.resize(binsOfOctave);
      octave[bin % binsOfOctave] += count;
    }

    if (channels.empty())
      channels.resize(seen.channels.size());
    if (channels.size() != seen.channels.size())
      continue;
    channelCount += seen.channelCount;
    for (size_t i = 0; i < channels.size(); ++i)
      include(channels[i], seen.channels[i]);
  }
}
