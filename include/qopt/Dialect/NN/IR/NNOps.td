//===- NNOps.td - The ops of the nn dialect -------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNOPS_TD
#define QOPT_DIALECT_NN_IR_NNOPS_TD

include "qopt/Dialect/NN/IR/NNElementwiseOps.td"
include "qopt/Dialect/NN/IR/NNLayerOps.td"
include "qopt/Dialect/NN/IR/NNMovementOps.td"
include "qopt/Dialect/NN/IR/NNReductionOps.td"
include "qopt/Dialect/NN/IR/NNTransformerOps.td"

#endif // QOPT_DIALECT_NN_IR_NNOPS_TD
