//===- Placement.h - Where observers go -----------------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H

#include "qopt/Config/Backend.h"
#include "qopt/Config/Recipe.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::qopt::quant_pattern {

/// The observers of a graph and the values that they see, as plain data.
struct Placement {
  struct Observer {
    std::string name;
    QuantSpec spec;
  };

  /// One `quantize` and `dequantize` pair.
  struct Site {
    Value value;
    unsigned observer;
    /// The uses that read the dequantized value; the rest keep the float one.
    SmallVector<OpOperand *> uses;
  };

  std::vector<Observer> observers;
  std::vector<Site> sites;
};

/// Decides which layers within `root` are quantized, and explains each in a
/// remark. Changes nothing.
Placement placeObservers(Operation *root, const Recipe &recipe,
                         const Backend &backend);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_PLACEMENT_H
