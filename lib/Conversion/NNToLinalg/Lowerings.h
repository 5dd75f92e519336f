//===- Lowerings.h - The linalg for each nn op ----------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H
#define QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H

#include "qopt/Conversion/LinalgBuilder.h"
#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::nn {

// Reductions.cpp
Value lowerToLinalg(LinalgBuilder &b, AdaptiveAvgPoolOp op);
Value lowerToLinalg(LinalgBuilder &b, AvgPoolOp op);
Value lowerToLinalg(LinalgBuilder &b, ConvOp op);
Value lowerToLinalg(LinalgBuilder &b, LinearOp op);
Value lowerToLinalg(LinalgBuilder &b, MaxPoolOp op);
Value lowerToLinalg(LinalgBuilder &b, MeanOp op);

// Elementwise.cpp
Value lowerToLinalg(LinalgBuilder &b, AddOp op);
Value lowerToLinalg(LinalgBuilder &b, BatchNormOp op);
Value lowerToLinalg(LinalgBuilder &b, ClampOpInterface op);
Value lowerToLinalg(LinalgBuilder &b, MulOp op);
Value lowerToLinalg(LinalgBuilder &b, PermuteOp op);
Value lowerToLinalg(LinalgBuilder &b, ReshapeOp op);
Value lowerToLinalg(LinalgBuilder &b, SubOp op);

} // namespace mlir::qopt::nn

#endif // QOPT_LIB_CONVERSION_NNTOLINALG_LOWERINGS_H
