//===- Matching.h - Fuse ops and find their patterns ----------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_MATCHING_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_MATCHING_H

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"

namespace mlir::qopt::quant_pattern {

/// Ops that are quantized as one, in the order they run.
struct Match {
  SmallVector<Operation *> ops;
  /// Null where the backend has none.
  const QuantPattern *pattern = nullptr;
  const Rule *rule = nullptr;
  /// Why the ops are not fused with a neighbour, if that is due to the rules.
  std::string whyUnfused;
};

/// What statistics call a value, where that is not after the op that makes it.
using ValueNames = DenseMap<Value, std::string>;

/// Applies the backend's patterns in one backward walk. Returns every reported
/// op within `root`, each in one match, in the order they run.
FailureOr<std::vector<Match>> findMatches(Operation *root, const Config &config,
                                          const Backend &backend,
                                          ValueNames &names);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_MATCHING_H
