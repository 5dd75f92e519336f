//===- ConvForms.h - Convs that run in ways of their own ------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_CONVFORMS_H
#define QOPT_DIALECT_NN_TRANSFORMS_CONVFORMS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::nn {

/// Whether `op` is a conv that is a linear on each pixel.
inline bool isPointwiseConv(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  return conv && !conv.getTransposed() && conv.getGroups() == 1 &&
         llvm::all_of(conv.getWindows(), [](const Window &window) {
           return window.size == 1 && window.stride == 1 &&
                  window.padBegin == 0 && window.padEnd == 0;
         });
}

/// Whether `op` is a conv in which each result reads one input channel.
inline bool isDepthwiseConv(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  return conv && conv.getGroups() > 1 &&
         conv.getInput().getType().getDimSize(1) ==
             conv.getGroupsAttr().getInt();
}

/// Whether `op` has a weight and mixes no positions, so that each can be
/// quantized with parameters of its own.
inline bool worksByToken(Operation *op) {
  return isa<WeightedOpInterface>(op) &&
         (!isa<ConvOp>(op) || isPointwiseConv(op));
}

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_CONVFORMS_H
