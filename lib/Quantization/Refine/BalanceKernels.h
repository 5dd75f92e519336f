//===- BalanceKernels.h - Round the taps of a conv together ---------------===//

#ifndef QOPT_LIB_QUANTIZATION_REFINE_BALANCEKERNELS_H
#define QOPT_LIB_QUANTIZATION_REFINE_BALANCEKERNELS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::quant_pattern {

/// Takes the weight of `layer` as it rounds to the nearest. Returns one in
/// which the errors of each kernel cancel; for a layer without kernels, the
/// same.
ElementsAttr balanceKernels(nn::WeightedOpInterface layer, ElementsAttr stored);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_REFINE_BALANCEKERNELS_H
