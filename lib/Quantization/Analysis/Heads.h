//===- Heads.h - The head of a language model -----------------------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_HEADS_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_HEADS_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt::quant_pattern {

/// The last layer of each function, where it scores the rows of an embedding
/// table, and the look-ups in tables that are tied to one.
DenseSet<Operation *> findHeadsAndTiedTables(ArrayRef<Operation *> layers);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_HEADS_H
