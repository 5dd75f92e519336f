//===- KernelTable.h - The kernels of a module, each of them once ---------===//

#ifndef QOPT_DIALECT_PLAN_KERNELTABLE_H
#define QOPT_DIALECT_PLAN_KERNELTABLE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::plan {

class KernelTable {
public:
  KernelTable(ModuleOp module, StringRef prefix)
      : symbols(module), prefix(prefix) {}

  /// Takes a finished body, and returns a function that has an equal one.
  func::FuncOp insert(Region &body, Location loc);

  SymbolTable symbols;

private:
  StringRef prefix;
  DenseMap<Type, SmallVector<func::FuncOp>> byType;
  unsigned count = 0;
};

} // namespace mlir::qopt::plan

#endif // QOPT_DIALECT_PLAN_KERNELTABLE_H
