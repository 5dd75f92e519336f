//===- Binding.h - The parameters of observers ----------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H

#include "qopt/Config/Statistics.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The parameters of each observer that is in use, by its name.
using Bindings = DenseMap<StringAttr, BlockQParams>;

/// Chooses parameters from the constants in `module` and from `statistics`,
/// which may be null. Changes nothing.
FailureOr<Bindings> chooseBindings(ModuleOp module,
                                   const Statistics *statistics);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H
