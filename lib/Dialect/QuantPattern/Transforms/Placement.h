//===- Placement.h - Where observers go -----------------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H

#include "Matching.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The observers of a graph and the values that they see, as plain data.
struct Placement {
  struct Observer {
    std::string name;
    QuantSpec spec;
  };

  /// One `quantize` and `dequantize` pair. It goes on what its uses read by
  /// then, so a later site of a value takes the result of an earlier one.
  struct Site {
    SmallVector<OpOperand *> uses;
    /// What statistics call the value; empty for a constant.
    std::string name;
    /// With a dynamic spec, it only holds that spec, and becomes no op.
    unsigned observer;
    SmallVector<int64_t> scaleShape;
  };

  std::vector<Observer> observers;
  std::vector<Site> sites;
  std::vector<Operation *> floatOps;
};

/// Why each of these values must not be rounded with static parameters.
using FragileValues = DenseMap<Value, std::string>;

/// Decides which matches are quantized, and explains each op in a remark.
/// Changes nothing.
FailureOr<Placement>
placeObservers(ModuleOp module, ArrayRef<Match> matches, const Backend &backend,
               const ValueNames &names,
               const FragileValues &fragile = FragileValues());

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H
