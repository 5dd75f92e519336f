//===- Calibration.h - The statistics that the passes share ---------------===//

#ifndef QOPT_LIB_QUANTIZATION_STATISTICS_CALIBRATION_H
#define QOPT_LIB_QUANTIZATION_STATISTICS_CALIBRATION_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Statistics.h"

#include "mlir/Pass/AnalysisManager.h"

namespace mlir::qopt::quant_pattern {

/// An analysis that holds what `--quant-load-statistics` has read, for as long
/// as the pass manager runs.
struct Calibration {
  explicit Calibration(Operation *) {}
  bool isInvalidated(const AnalysisManager::PreservedAnalyses &) const {
    return false;
  }

  /// Null if there are none.
  std::shared_ptr<const Statistics> statistics;
  /// Whether a migration has taken values out of them.
  bool isPartial = false;
};

/// The range that `observer` gives the values of these names together. `all`
/// may be null.
llvm::Expected<Interval> getCalibratedRange(ObserverOp observer,
                                            ArrayRef<StringRef> names,
                                            const Statistics *all);

/// The range that `observer` gives for `seen`, with any method but the moving
/// average, which needs more than these.
Interval chooseRange(ObserverOp observer, const ValueStatistics &seen);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_STATISTICS_CALIBRATION_H
