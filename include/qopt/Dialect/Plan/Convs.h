//===- Convs.h - Which convs become a `plan.conv` -------------------------===//

#ifndef QOPT_DIALECT_PLAN_CONVS_H
#define QOPT_DIALECT_PLAN_CONVS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::plan {

/// Whether `op` is a conv that the runtime's own kernel can take off the host.
inline bool isPlanarConv(Operation *op) {
  auto conv = dyn_cast<nn::ConvOp>(op);
  return conv && !conv.getTransposed() &&
         conv.getWeight().getType().hasStaticShape() &&
         !conv.getType().isDynamicDim(1) &&
         !llvm::is_contained(conv.getType().getShape(), 0) &&
         llvm::all_of(conv.getWindows(), [](const Window &window) {
           return std::max({window.getExtent(), window.stride, window.dilation,
                            window.padBegin, window.padEnd}) <= INT32_MAX;
         });
}

} // namespace mlir::qopt::plan

#endif // QOPT_DIALECT_PLAN_CONVS_H
