//===- InlineDelegates.h - Put a delegate's ops in place of its call ------===//

#ifndef QOPT_LIB_PARTITION_INLINEDELEGATES_H
#define QOPT_LIB_PARTITION_INLINEDELEGATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {

/// Replaces `call` by a copy of `body`, which is that of its callee.
void inlineCall(func::CallOp call, Block &body);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_INLINEDELEGATES_H
