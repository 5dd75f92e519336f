//===- FoldChannelAffine.h - Fold factors and offsets into a layer --------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_FOLDCHANNELAFFINE_H
#define QOPT_LIB_QUANTIZATION_PREPARE_FOLDCHANNELAFFINE_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::quant_pattern {

/// The ops after `layer` that only multiply its output channels by constants
/// or add constants to them, for as long as each has one user and `mayFold` it.
SmallVector<Operation *>
findChannelAffineOps(nn::WeightedOpInterface layer,
                     function_ref<bool(Operation *)> mayFold);

/// Folds such `ops` into new constants of `layer`. Fails, and changes nothing,
/// if those would not be finite, or would copy a weight that others share.
LogicalResult foldChannelAffineOps(RewriterBase &rewriter,
                                   nn::WeightedOpInterface layer,
                                   ArrayRef<Operation *> ops);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_FOLDCHANNELAFFINE_H
