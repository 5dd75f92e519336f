//===- RangeSearch.cpp - The range of least error -------------------------===//
//
// The squared error of a range has three terms. A value within half a step of
// zero is lost whole. One within the range is off by a uniform share of a step,
// which has the mean square step^2 / 12. One beyond a limit is off by its
// distance from that limit. Each term is a difference of running sums over the
// histogram, so a candidate range costs a few binary searches.
//
//===----------------------------------------------------------------------===//

#include "RangeSearch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static constexpr uint16_t signBit = 0x8000;

namespace {

/// The magnitudes of the values of one sign, with running sums that give the
/// error of any limit and step by two binary searches.
class Side {
public:
  Side(const ValueStatistics &statistics, bool negative);

  /// The squared error when `numSteps` steps lie on this side of zero.
  double getError(int32_t numSteps, double step) const;

  /// Leaves out the limits whose clipping alone exceeds `error`. Rounding the
  /// parameters may move a limit outwards, by `slack` at most.
  ArrayRef<float> getLimitsWithin(double error, double slack) const;

  /// Ascending. The last one clips nothing.
  std::vector<float> limits;

private:
  struct Sums {
    double count = 0, values = 0, squares = 0;
  };

  const Sums &getSumsUpTo(double magnitude) const {
    return sums[llvm::upper_bound(centres, magnitude) - centres.begin()];
  }

  /// The squared distances from `limit` of the values beyond those `kept`.
  double getClipping(const Sums &kept, double limit) const {
    const Sums &all = sums.back();
    return (all.squares - kept.squares) -
           2.0 * limit * (all.values - kept.values) +
           (all.count - kept.count) * limit * limit;
  }

  std::vector<double> centres;
  std::vector<Sums> sums{1};
};

} // namespace

Side::Side(const ValueStatistics &statistics, bool negative) {
  float greatest = std::max(0.0f, negative ? -statistics.min : statistics.max);
  for (auto [bin, count] : statistics.histogram) {
    uint32_t bits = static_cast<uint32_t>(bin & ~signBit) << 16;
    // Zero is exact under any parameters.
    if ((bin >= signBit) != negative || bits == 0)
      continue;
    double centre = std::min(llvm::bit_cast<float>(bits | 0x8000), greatest);
    auto weight = static_cast<double>(count);
    Sums last = sums.back();
    centres.push_back(centre);
    sums.push_back({last.count + weight, last.values + weight * centre,
                    last.squares + weight * centre * centre});
  }

  // Every bin's edge is a candidate, since in a sparse tail the best limit lies
  // between two values. Clipping deeper than 2^-20 would take 10^12 values.
  for (uint32_t edge = llvm::bit_cast<uint32_t>(greatest * 0x1p-20f) | 0xffff;
       edge < llvm::bit_cast<uint32_t>(greatest); edge += 0x10000)
    limits.push_back(llvm::bit_cast<float>(edge));
  limits.push_back(greatest);
}

double Side::getError(int32_t numSteps, double step) const {
  double limit = numSteps * step;
  const Sums &flushed = getSumsUpTo(step / 2);
  const Sums &kept = getSumsUpTo(limit + step / 2), &all = sums.back();
  double rounding = (kept.count - flushed.count) * step * step / 12;
  // A value that saturates piles up at its end, where the error is not random.
  if (limits.back() <= limit + step / 2 && flushed.count < all.count) {
    double miss = std::remainder(limits.back(), step);
    rounding +=
        (all.count - sums.end()[-2].count) * (miss * miss - step * step / 12);
  }
  return flushed.squares + rounding + getClipping(kept, limit);
}

ArrayRef<float> Side::getLimitsWithin(double error, double slack) const {
  auto first = llvm::partition_point(limits, [&](float limit) {
    return getClipping(getSumsUpTo(limit + slack), limit + slack) > error;
  });
  return ArrayRef(limits).drop_front(first - limits.begin());
}

Interval quant_pattern::findLeastErrorRange(const ValueStatistics &statistics,
                                            StorageAttr storage,
                                            bool symmetric) {
  Side below(statistics, /*negative=*/true);
  Side above(statistics, /*negative=*/false);
  auto getError = [&](Interval range) {
    auto [scale, zeroPoint] = chooseQParams(range, storage, symmetric);
    return below.getError(zeroPoint - storage.getMin(), scale) +
           above.getError(storage.getMax() - zeroPoint, scale);
  };

  Interval best{-below.limits.back(), above.limits.back()};
  double leastError = getError(best);
  bool improved = false;
  auto consider = [&](Interval range) {
    if (double error = getError(range); error < leastError)
      std::tie(best, leastError, improved) = std::tuple(range, error, true);
  };

  // No candidate has a greater step than the whole range.
  double slack = 2.0 * chooseQParams(best, storage, symmetric).scale;
  if (symmetric) {
    for (const Side *side : {&below, &above})
      for (float limit : side->getLimitsWithin(leastError, slack))
        consider({-limit, limit});
    return best;
  }
  // The best limit of one side depends on the other only through the step, so
  // taking turns settles within a few rounds.
  do {
    improved = false;
    for (float limit : above.getLimitsWithin(leastError, slack))
      consider({best.min, limit});
    for (float limit : below.getLimitsWithin(leastError, slack))
      consider({-limit, best.max});
  } while (improved);
  return best;
}

/// Goes inwards from the end with this sign, and returns the outer edge of the
/// bin in which more than `skipped` values have passed.
static float findPercentileEnd(const ValueStatistics &statistics,
                               double skipped, bool negative) {
  float greatest = negative ? -statistics.min : statistics.max;
  for (auto [bin, count] : llvm::reverse(statistics.histogram)) {
    if ((bin >= signBit) != negative)
      continue;
    skipped -= static_cast<double>(count);
    uint32_t bits = static_cast<uint32_t>(bin & ~signBit) << 16;
    if (skipped < 0)
      return bits == 0
                 ? 0
                 : std::min(llvm::bit_cast<float>(bits | 0xffff), greatest);
  }
  return statistics.histogram.empty() ? greatest : 0;
}

Interval quant_pattern::findPercentileRange(const ValueStatistics &statistics,
                                            float percentile) {
  double total = 0;
  for (uint64_t count : llvm::make_second_range(statistics.histogram))
    total += static_cast<double>(count);
  double skipped = total * (100 - percentile) / 100;
  Interval range{-findPercentileEnd(statistics, skipped, /*negative=*/true),
                 findPercentileEnd(statistics, skipped, /*negative=*/false)};
  // A value that is nearly always zero would otherwise lose all that it has.
  return range.min < range.max ? range
                               : Interval{statistics.min, statistics.max};
}
