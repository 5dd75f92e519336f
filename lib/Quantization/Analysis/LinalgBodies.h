//===- LinalgBodies.h - Follow a value through a linalg op ----------------===//

#ifndef QOPT_LIB_QUANTIZATION_ANALYSIS_LINALGBODIES_H
#define QOPT_LIB_QUANTIZATION_ANALYSIS_LINALGBODIES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::qopt::quant_pattern {

/// The scalar that a linalg op yields for its result `value`, or the tensor
/// that the argument `value` of its body is read from. Null for any other
/// value.
inline Value crossLinalgBody(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto host = dyn_cast<linalg::GenericOp>(argument.getOwner()->getParentOp());
    return host ? host->getOperand(argument.getArgNumber()) : nullptr;
  }
  auto host = value.getDefiningOp<linalg::GenericOp>();
  return host ? host.getBody()->back().getOperand(
                    cast<OpResult>(value).getResultNumber())
              : nullptr;
}

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_ANALYSIS_LINALGBODIES_H
