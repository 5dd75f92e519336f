//===- PlanOps.h - The plan dialect ---------------------------------------===//

#ifndef QOPT_DIALECT_PLAN_IR_PLANOPS_H
#define QOPT_DIALECT_PLAN_IR_PLANOPS_H

#include "qopt/Support/NamedProperties.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "qopt/Dialect/Plan/IR/PlanDialect.h.inc"

#define GET_OP_CLASSES
#include "qopt/Dialect/Plan/IR/PlanOps.h.inc"

#endif // QOPT_DIALECT_PLAN_IR_PLANOPS_H
