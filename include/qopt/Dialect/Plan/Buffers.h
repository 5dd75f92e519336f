//===- Buffers.h - The buffers of a lowered function ----------------------===//

#ifndef QOPT_DIALECT_PLAN_BUFFERS_H
#define QOPT_DIALECT_PLAN_BUFFERS_H

#include "qopt/Support/Sizes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::plan {

/// The argument, allocation or global that `memref` is a view of.
Value getWholeBuffer(Value memref);

/// The sizes of `memref`, once its index operands are constants or `nn.size`.
Sizes getBufferSizes(Value memref);

/// The type that `entry` had on tensors.
FunctionType getSignature(func::FuncOp entry);

/// The block of `entry`, and those of the `plan.if` and `plan.while` ops
/// within.
SmallVector<Block *> getBlocksOfSteps(func::FuncOp entry);

} // namespace mlir::qopt::plan

#endif // QOPT_DIALECT_PLAN_BUFFERS_H
