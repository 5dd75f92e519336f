//===- Scores.cpp - How far one output is from the exact one --------------===//

#include "Scores.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// Fewer numbers say too little about their mean, or about their size.
static constexpr double minCountForMean = 4, minCountOfBatch = 16;
static constexpr double minRows = 4, minRowsForMean = 8;
/// So few columns are quantities of their own. More are read as one vector, in
/// which the pattern of their means is signal too.
static constexpr size_t maxSeparateColumns = 8;
/// Below this share of its size, the variation of a value is that of f32's
/// rounding.
static constexpr double leastVariation = 1e-10;
/// Above this share, it is not, even in a small column beside large ones.
static constexpr double maxShareOfRounding = 1e-6;
/// A variation counts as at least this many times the power of f32's rounding.
/// Else one that is barely more than rounding would score 0 dB even in float.
static constexpr double marginOverRounding = 100;

static double divide(double noise, double signal) {
  return noise == 0 ? 0 : std::isnan(noise) ? INFINITY : noise / signal;
}

void Powers::add(const Powers &other) {
  count += other.count;
  nonzero += other.nonzero;
  coarse += other.coarse;
  sum += other.sum;
  squares += other.squares;
  noise += other.noise;
}

bool Powers::isConstant() const {
  return count < minCountForMean ||
         squares - sum * sum / count <= leastVariation * squares;
}

double Powers::getVariation() const {
  return isConstant() ? squares
                      : (squares - sum * sum / count) * count / (count - 1);
}

/// The power that an error is compared with, when the mean is no signal.
/// Numbers that vary by no more than the power of their `rounding` count whole.
static double getCentredSignal(const Powers &powers, double rounding) {
  double variation = powers.getVariation();
  return variation <= rounding
             ? powers.squares
             : std::max(variation, marginOverRounding * rounding);
}

static double getCentredSignal(const Powers &powers) {
  return getCentredSignal(powers, leastVariation * powers.squares);
}

bool OutputScore::Columns::fit(size_t size) {
  varies |= !powers.empty() && powers.size() != size;
  powers.resize(varies ? 0 : size);
  return !varies;
}

/// Columns that vary alike may be the scores of a few classes, on inputs that
/// are much alike. The pattern of their means then counts a little as signal,
/// unless it is so large that it must be an offset.
static double getPowerOfPattern(ArrayRef<Powers> columns) {
  constexpr double share = 0.01, maxSpread = 16, maxPattern = 1e6;
  SmallVector<double> variances, means;
  for (const Powers &column : columns) {
    if (column.count == 0)
      return 0;
    variances.push_back(column.getVariation() / column.count);
    means.push_back(std::pow(column.sum / column.count, 2));
  }
  llvm::sort(variances);
  llvm::sort(means);
  bool isPattern = columns.size() > 1 &&
                   variances.back() <= maxSpread * variances.front() &&
                   means.back() <= maxPattern * variances.back();
  return isPattern ? share * means[means.size() / 2] : 0;
}

/// The most that f32's rounding adds to a column's squares, if the terms that
/// make it are as large as the whole.
static double getPowerOfRounding(const Powers &column, const Powers &whole) {
  return leastVariation * whole.squares / whole.count * column.count;
}

/// Whether the column is zero but for f32's rounding of the terms that cancel
/// in it.
static bool isResidue(const Powers &column, const Powers &whole) {
  return 2 * column.coarse > column.count &&
         column.squares <= getPowerOfRounding(column, whole);
}

double OutputScore::Columns::getNoise(const Powers &whole,
                                      bool areProbabilities) const {
  bool areSeparate = powers.size() <= maxSeparateColumns;
  // Probabilities share a unit, in which a small one matters little.
  if (areProbabilities && !areSeparate)
    return 0;
  double worst = 0, total = 0,
         pattern = areSeparate ? getPowerOfPattern(powers) : 0;
  for (const Powers &column : powers) {
    // What a ReLU mostly silences has no size to compare its error with.
    if (column.count < minRows || 2 * column.nonzero < column.count ||
        isResidue(column, whole))
      continue;
    bool isCentred =
        areSeparate && !areProbabilities && column.count >= minRowsForMean;
    double rounding = std::min(maxShareOfRounding * column.squares,
                               getPowerOfRounding(column, whole));
    double signal =
        isCentred ? getCentredSignal(column, rounding) + pattern * column.count
                  : column.squares;
    double noise = std::min(1.0, divide(column.noise, signal));
    worst = std::max(worst, noise);
    total += noise / static_cast<double>(powers.size());
  }
  return areSeparate ? worst : total;
}

/// Leaves out what is not finite in `exact`.
static void subtractMeans(MutableArrayRef<double> exact,
                          MutableArrayRef<double> actual) {
  double count = 0, ofExact = 0, ofActual = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    if (std::isfinite(exact[i])) {
      ++count;
      ofExact += exact[i];
      ofActual += actual[i];
    }
  }
  for (double &x : exact)
    x -= ofExact / count;
  for (double &x : actual)
    x -= ofActual / count;
}

/// How many classes of a row are wrong. A choice of a few among more, as `topk`
/// makes, may come in any order.
static double countMisses(MutableArrayRef<double> exact,
                          MutableArrayRef<double> actual) {
  auto size = static_cast<double>(exact.size());
  double misses = 0;
  for (auto [wanted, got] : llvm::zip(exact, actual))
    misses += wanted != got;
  llvm::sort(exact);
  if (misses == 0 || exact.back() < size ||
      llvm::adjacent_find(exact) != exact.end())
    return misses;
  llvm::sort(actual);
  return static_cast<double>(llvm::count_if(
      exact, [&](double x) { return !llvm::binary_search(actual, x); }));
}

double OutputScore::add(const QoptTensor &exact, const QoptTensor &actual,
                        const llvm::BitVector &padding) {
  ArrayRef<int64_t> shape(exact.shape, exact.rank);
  auto count = static_cast<size_t>(llvm::product_of(shape));
  if (count == 0)
    return 0;
  // Narrower integers are data, such as pixels.
  isOfClasses =
      llvm::is_contained({QoptBool, QoptInt32, QoptInt64}, exact.type);
  // A row lies within one part of the padding. A lone dimension is the batch.
  size_t part = padding.empty() ? count : count / padding.size();
  bool hasColumns = shape.size() >= 2 && part >= size_t(shape.back());
  size_t width = hasColumns ? shape.back() : 1;
  bool scoresTokens =
      hasColumns && llvm::is_contained(vocabularySizes, shape.back());
  bool hasLast = hasColumns && !scoresTokens && last.fit(width);
  bool hasSecond = shape.size() >= 3 && !scoresTokens && second.fit(shape[1]);
  size_t plane = hasSecond ? llvm::product_of(shape.drop_front(2)) : 1;

  Powers batch;
  std::vector<double> wanted(width), got(width);
  for (size_t first = 0; first < count; first += width) {
    if (!padding.empty() && padding[first / part])
      continue;
    readNumbers(exact, first, wanted);
    readNumbers(actual, first, got);
    if (isOfClasses) {
      batch.count += static_cast<double>(width);
      batch.noise += countMisses(wanted, got);
      continue;
    }
    // Softmax ignores the mean of a token's scores, which may dwarf the rest.
    if (scoresTokens)
      subtractMeans(wanted, got);
    Powers row;
    for (size_t i = 0; i < width; ++i) {
      // Such as a mask.
      if (!std::isfinite(wanted[i]))
        continue;
      double error = got[i] - wanted[i];
      // The bytes may stand for unsigned numbers.
      if (exact.type == QoptInt8)
        error = std::remainder(error, 256);
      row.add(wanted[i], error);
      if (hasLast)
        last.powers[i].add(wanted[i], error);
      areProbabilities &= wanted[i] >= 0 && wanted[i] <= 1;
    }
    batch.add(row);
    if (hasSecond)
      second.powers[first / plane % shape[1]].add(row);
  }

  whole.add(batch);
  if (isOfClasses)
    return divide(batch.noise, batch.count);
  double noise = divide(batch.noise, getCentredSignal(batch));
  // A batch that is all one number says nothing about its size.
  if (batch.count >= minCountOfBatch && !batch.isConstant()) {
    noiseOfBatches += std::min(noise, 1.0);
    ++batches;
  }
  return noise;
}

double OutputScore::getPlainNoise() const {
  return divide(whole.noise, isOfClasses ? whole.count : whole.squares);
}

double OutputScore::getNoise() const {
  if (isOfClasses)
    return getPlainNoise();
  return std::max(
      {getPlainNoise(), divide(whole.noise, getCentredSignal(whole)),
       divide(noiseOfBatches, batches), last.getNoise(whole, areProbabilities),
       second.getNoise(whole, areProbabilities)});
}

std::optional<double> OutputScore::getAgreement() const {
  return isOfClasses ? std::optional(1 - getPlainNoise()) : std::nullopt;
}
