//===- SharedWeights.h - Weights that several entries read ----------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_SHAREDWEIGHTS_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_SHAREDWEIGHTS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::quant_pattern {

/// The layers whose weight is in another function too. To stay one weight, it
/// must be refined alike in both. Equal constants, such as those that folding a
/// batch norm has made twice, get the same attribute.
DenseSet<Operation *> unifySharedWeights(ModuleOp module);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_SHAREDWEIGHTS_H
