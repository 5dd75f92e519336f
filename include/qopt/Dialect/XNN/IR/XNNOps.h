//===- XNNOps.h - The xnn dialect -----------------------------------------===//

#ifndef QOPT_DIALECT_XNN_IR_XNNOPS_H
#define QOPT_DIALECT_XNN_IR_XNNOPS_H

#include "qopt/Support/Windows.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

/// The op is elementwise, after broadcasting, and so works in any layout.
template <typename ConcreteType>
class AnyLayout : public OpTrait::TraitBase<ConcreteType, AnyLayout> {};

/// Whether `op` is a function that XNNPACK runs.
bool isDelegate(Operation *op);

namespace detail {
LogicalResult verifyLimits(Operation *op);
} // namespace detail

} // namespace mlir::qopt::xnn

#include "qopt/Dialect/XNN/IR/XNNDialect.h.inc"
#include "qopt/Dialect/XNN/IR/XNNInterfaces.h.inc"

#define GET_OP_CLASSES
#include "qopt/Dialect/XNN/IR/XNNOps.h.inc"

#endif // QOPT_DIALECT_XNN_IR_XNNOPS_H
