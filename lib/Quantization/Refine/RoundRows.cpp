//===- RoundRows.cpp - Integers for a row of weights ----------------------===//

#include "RoundRows.h"

#include "qopt/Support/Chains.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// A wider kernel spans positions that have little in common.
static constexpr int64_t maxBalancedTaps = 49;
/// What the inputs of two taps are taken to have in common.
static constexpr float tapCorrelation = 0.75f;
/// Chance favours one scale over the others only in a short row, so the number
/// of trials falls with the length.
static constexpr int64_t weightsOfSearch = 1024, minTrials = 6, maxTrials = 64;

/// Ties go to even. Unlike `nearbyint`, this vectorizes on any x86-64.
static float roundWithin(float x, float min, float max) {
  constexpr float dropsFraction = 0x1.8p23f;
  return std::min(std::max(min, x), max) + dropsFraction - dropsFraction;
}

namespace {
/// A row in steps of its scale, with channels last, and zeros up to a whole
/// number of chains.
struct Row {
  Row(const RowRounder &rounder, int64_t row, float scale);

  template <int64_t Length>
  void fitChains();
  void balance();
  float measureError() const;

  /// Of a weight that lies `distance` from what it should be.
  float getCost(int64_t place, float distance) const {
    return powers[place] * distance * distance;
  }
  template <int64_t Length>
  void fitChain(int64_t chain, int unit);
  bool canChange(int64_t place, float changed);

  const RowRounder &rounder;
  int64_t taps, channels;
  float min, max;
  SmallVector<float, 256> wanted, rounded, powers;
};
} // namespace

Row::Row(const RowRounder &rounder, int64_t row, float scale)
    : rounder(rounder), taps(rounder.weights.taps),
      channels(rounder.weights.columns / taps),
      min(static_cast<float>(rounder.min)),
      max(static_cast<float>(rounder.max)) {
  const LayerWeights &weights = rounder.weights;
  size_t size = llvm::alignTo(weights.columns,
                              std::max<int64_t>(2 * rounder.chainLength, 1));
  wanted.resize(size);
  rounded.resize_for_overwrite(size);
  const float *given = weights.getRow(row).data();
  float *to = wanted.data();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0, count = channels, stride = taps; i < count; ++i)
      *to++ = given[i * stride + tap] / scale;
    powers.append(rounder.powers.begin() +
                      row / (weights.rows / weights.groups) * channels,
                  rounder.powers.begin() +
                      (row / (weights.rows / weights.groups) + 1) * channels);
  }
  powers.resize(size);
  llvm::transform(wanted, rounded.begin(), [min = min, max = max](float x) {
    return roundWithin(x, min, max);
  });
}

/// The greater of the sums of the positive and of the negative weights, with
/// its sign.
template <typename Weights>
static float getLoad(const Weights &weights) {
  float sum = 0, magnitudes = 0;
  for (float weight : weights) {
    sum += weight;
    magnitudes += std::abs(weight);
  }
  return (sum + std::copysign(magnitudes, sum)) / 2;
}

/// `unit` suffices for the nearest integers. With half of it, a few weights
/// must shrink, which is better where the excess is small.
template <int64_t Length>
void Row::fitChain(int64_t chain, int unit) {
  using Weights = std::array<float, Length>;
  auto locate = [=](int64_t i) { return locateInChain(Length, chain, i); };
  auto fit = [&](float step, Weights &weights) {
    for (int64_t i = 0; i < Length; ++i)
      weights[i] =
          step * roundWithin(wanted[locate(i)] / step,
                             static_cast<float>(static_cast<int>(min / step)),
                             static_cast<float>(static_cast<int>(max / step)));
    auto getCostAt = [&](int64_t i, float weight) {
      return getCost(locate(i), weight - wanted[locate(i)]);
    };
    for (float load;
         std::abs(load = getLoad(weights)) > chainCapacity * step;) {
      float change = std::copysign(step, load), least = INFINITY;
      int64_t best = 0;
      for (int64_t i = 0; i < Length; ++i) {
        float cost = weights[i] * load > 0 ? getCostAt(i, weights[i] - change) -
                                                 getCostAt(i, weights[i])
                                           : INFINITY;
        best = cost < least ? i : best;
        least = std::min(least, cost);
      }
      weights[best] -= change;
    }
    float cost = 0;
    for (int64_t i = 0; i < Length; ++i)
      cost += getCostAt(i, weights[i]);
    return cost;
  };

  Weights best, finer;
  for (int64_t i = 0; i < Length; ++i)
    best[i] = rounded[locate(i)];
  auto step = static_cast<float>(unit);
  bool isNear = std::abs(getLoad(best)) <= (chainCapacity + Length) * step / 2;
  float cost = fit(step, best);
  if (isNear && fit(step / 2, finer) < cost)
    best = finer;
  for (int64_t i = 0; i < Length; ++i)
    rounded[locate(i)] = best[i];
}

template <int64_t Length>
void Row::fitChains() {
  for (int64_t chain = 0; chain * Length < static_cast<int64_t>(rounded.size());
       ++chain) {
    std::array<float, Length> weights;
    for (int64_t i = 0; i < Length; ++i)
      weights[i] = rounded[locateInChain(Length, chain, i)];
    if (float load = std::abs(getLoad(weights)); load > chainCapacity)
      fitChain<Length>(chain, getChainUnit(static_cast<int>(load)));
  }
}

bool Row::canChange(int64_t place, float changed) {
  int64_t length = rounder.chainLength;
  if (changed < min || changed > max || length == 0)
    return changed >= min && changed <= max;
  std::array<float, maxChainLength> weights{};
  int64_t chain = place / (2 * length) * 2 + place % 4 / 2;
  for (int64_t i = 0; i < length; ++i) {
    int64_t other = locateInChain(length, chain, i);
    weights[i] = other == place ? changed : rounded[other];
  }
  return std::abs(getLoad(weights)) <= chainCapacity;
}

/// Neighbouring pixels are much alike, so what a kernel's errors add to a
/// result is nearly their sum times the pixel. Rounding the weights that lie
/// nearest to a tie the other way brings that sum within half a step (Guo et
/// al., "SQuant: On-the-Fly Data-Free Quantization via Diagonal Hessian
/// Approximation", 2022).
void Row::balance() {
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::array<float, maxBalancedTaps> errors;
    float sum = 0;
    for (int64_t tap = 0, place = channel; tap < taps; ++tap, place += channels)
      sum += errors[tap] = rounded[place] - wanted[place];
    float direction = std::copysign(1.0f, sum);
    for (int64_t tried = 0; tried < taps && sum * direction > 0.5f; ++tried) {
      int64_t best = 0;
      for (int64_t tap = 1; tap < taps; ++tap)
        best = errors[tap] * direction > errors[best] * direction ? tap : best;
      errors[best] = -direction * INFINITY;
      int64_t place = best * channels + channel;
      if (canChange(place, rounded[place] - direction)) {
        rounded[place] -= direction;
        sum -= direction;
      }
    }
  }
}

float Row::measureError() const {
#pragma clang fp reassociate(on)
  float apart = 0, together = 0;
  for (size_t place = 0; place < rounded.size(); ++place)
    apart +=
        getCost(static_cast<int64_t>(place), rounded[place] - wanted[place]);
  if (taps == 1 || taps > maxBalancedTaps)
    return apart;
  for (int64_t channel = 0; channel < channels; ++channel) {
    float sum = 0;
    for (int64_t place = channel; place < taps * channels; place += channels)
      sum += rounded[place] - wanted[place];
    together += getCost(channel, sum);
  }
  return apart + tapCorrelation * (together - apart);
}

static Row roundRow(const RowRounder &rounder, int64_t index, float scale) {
  Row row(rounder, index, scale);
  if (rounder.chainLength == 2)
    row.fitChains<2>();
  else if (rounder.chainLength == 4)
    row.fitChains<4>();
  else if (rounder.chainLength == 6)
    row.fitChains<6>();
  if (rounder.balances && row.taps > 1 && row.taps <= maxBalancedTaps)
    row.balance();
  return row;
}

void RowRounder::round(int64_t index, float scale, int8_t *stored) const {
  Row row = roundRow(*this, index, scale);
  const float *from = row.rounded.data();
  for (int64_t tap = 0, taps = row.taps; tap < taps; ++tap)
    for (int64_t i = 0, count = row.channels; i < count; ++i)
      stored[i * taps + tap] = static_cast<int8_t>(*from++);
}

double RowRounder::measureError(int64_t row, float scale) const {
  return static_cast<double>(roundRow(*this, row, scale).measureError()) *
         scale * scale;
}

float RowRounder::searchScale(int64_t row, float least) const {
  // A trial moves the greatest weight by a third of a step.
  constexpr float growth = 1.0f / 384;
  int64_t trials = std::min(weightsOfSearch / weights.columns, maxTrials);
  float best = least;
  double errorOfBest = INFINITY;
  for (int64_t trial = 0; trials >= minTrials && trial < trials; ++trial) {
    float scale = least * (1 + growth * static_cast<float>(trial));
    if (double error = measureError(row, scale); error < errorOfBest) {
      errorOfBest = error;
      best = scale;
    }
  }
  return best;
}
