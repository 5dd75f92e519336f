//===- WriteDelegate.h - From xnn ops to a plan's subgraph ----------------===//

#ifndef QOPT_LIB_CODEGEN_WRITEDELEGATE_H
#define QOPT_LIB_CODEGEN_WRITEDELEGATE_H

#include "SizeTable.h"
#include "qopt/CodeGen/WeightTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt {

/// `delegate` holds xnn ops. Its buffers are its arguments, then its results.
llvm::Expected<qopt_plan::DelegateT>
writeDelegate(func::FuncOp delegate, WeightTable &weights, SizeTable &sizes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_WRITEDELEGATE_H
