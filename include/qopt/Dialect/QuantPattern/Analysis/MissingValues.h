//===- MissingValues.h - NaN that a model deals with ----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_ANALYSIS_MISSINGVALUES_H
#define QOPT_DIALECT_QUANTPATTERN_ANALYSIS_MISSINGVALUES_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// The ops without weights that may carry NaN or infinity to an op which tests
/// for it or passes over it, as in `nan_to_num((x - mean) / deviation)`. They
/// must keep such values, where others may refuse them.
class MissingValues {
public:
  explicit MissingValues(Operation *root);

  bool carries(Operation *op) const { return carriers.contains(op); }

  /// Whether `op`, which may be null, is such an op and XNNPACK cannot run it.
  bool needsHost(Operation *op) const { return hostOps.contains(op); }

private:
  void analyze(Operation *function);

  DenseSet<Operation *> carriers, hostOps;
};

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_ANALYSIS_MISSINGVALUES_H
