//===- Scores.h - How far one output is from the exact one ----------------===//

#ifndef QOPT_LIB_DRIVER_SCORES_H
#define QOPT_LIB_DRIVER_SCORES_H

#include "qopt/Driver/Samples.h"

#include "llvm/ADT/BitVector.h"

#include <cmath>
#include <limits>

namespace mlir::qopt {

/// Sums over elements of the exact output and of their errors.
struct Powers {
  void add(double exact, double error) {
    ++count;
    // Kernels may round what is subnormal to zero.
    nonzero += std::abs(exact) >= std::numeric_limits<float>::min();
    coarse += (llvm::bit_cast<uint32_t>(static_cast<float>(exact)) & 0xFF) == 0;
    sum += exact;
    squares += exact * exact;
    noise += error * error;
  }
  void add(const Powers &other);

  /// Whether no variation can be told.
  bool isConstant() const;
  /// The power about the mean; of a constant, its whole power.
  double getVariation() const;

  double count = 0, nonzero = 0, sum = 0, squares = 0, noise = 0;
  /// How many lack the last 8 bits of an f32, as after a cancellation.
  double coarse = 0;
};

/// Compares one output over any number of batches. All results are the power of
/// the error as a share of that of the signal.
class OutputScore {
public:
  /// A row of a length in `vocabularySizes` scores tokens.
  explicit OutputScore(ArrayRef<int64_t> vocabularySizes)
      : vocabularySizes(vocabularySizes) {}

  /// `padding` is empty, or has a bit for each of the equal parts that the
  /// output consists of. Returns the noise of this batch alone.
  double add(const QoptTensor &exact, const QoptTensor &actual,
             const llvm::BitVector &padding);

  /// With the signal as it is.
  double getPlainNoise() const;
  /// The worst of the views that docs/accuracy.md lists.
  double getNoise() const;
  /// Of an output of classes or truths: the share that is equal.
  std::optional<double> getAgreement() const;

private:
  /// The slices of the output along one dimension.
  struct Columns {
    /// False once that dimension has had two sizes.
    bool fit(size_t size);
    double getNoise(const Powers &whole, bool areProbabilities) const;

    std::vector<Powers> powers;
    bool varies = false;
  };

  ArrayRef<int64_t> vocabularySizes;
  bool isOfClasses = false, areProbabilities = true;
  Powers whole;
  Columns last, second;
  double noiseOfBatches = 0, batches = 0;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_SCORES_H
