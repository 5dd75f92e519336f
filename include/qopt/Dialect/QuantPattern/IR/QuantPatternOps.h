//===- QuantPatternOps.h - The quant_pattern dialect ----------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_H
#define QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_H

#include "qopt/Support/Groups.h"
#include "qopt/Support/NamedProperties.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternDialect.h.inc"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/QuantPattern/IR/QuantPatternAttrs.h.inc"

#define GET_OP_CLASSES
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h.inc"

namespace mlir::qopt::quant_pattern {

/// The float value that `value` is a rounded form of, or else `value`.
Value getUnrounded(Value value);

/// Whether `op` only lies between its neighbours' q/dq pairs.
bool isKeptInFloat(Operation *op);

/// Whether `op` is a static layer that should have no `quantize` after it.
bool isMeantToGiveFloats(Operation *op);

/// What statistics call the input of `op`; empty if they lack it.
StringRef getValueName(QuantizeOp op);

/// Says what `method` takes instead of `given`; empty if it takes those.
StringRef checkObserverArguments(ObserverMethod method, ArrayRef<float> given);

/// The encoding that `--quant-annotate` has given an op's result or a
/// function's argument; null if it has none.
EncodingAttr getEncoding(Value value);

/// The users of `value` that want it in another encoding.
SmallVector<RequantizeAttr> getRequantizations(Value value);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_IR_QUANTPATTERNOPS_H
