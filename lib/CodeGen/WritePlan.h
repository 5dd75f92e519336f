//===- WritePlan.h - From lowered IR to a plan and its weights ------------===//

#ifndef QOPT_LIB_CODEGEN_WRITEPLAN_H
#define QOPT_LIB_CODEGEN_WRITEPLAN_H

#include "SizeTable.h"
#include "WeightTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt {

struct Program {
  flatbuffers::DetachedBuffer plan;
  WeightTable weights;
  /// The functions that the plan's kernel indices stand for.
  SmallVector<func::FuncOp> kernels;
};

/// `entry` is the list of steps that `--convert-linalg-to-plan` leaves.
llvm::Expected<Program> writePlan(func::FuncOp entry);

/// `delegate` holds xnn ops. Its buffers are its arguments, then its results.
llvm::Expected<qopt_plan::DelegateT>
writeDelegate(func::FuncOp delegate, WeightTable &weights, SizeTable &sizes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_WRITEPLAN_H
