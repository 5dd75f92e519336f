//===- Binding.h - The parameters of observers ----------------------------===//

#ifndef QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H
#define QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H

#include "qopt/Config/Statistics.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The parameters of each observer that is in use, by its name.
using Bindings = DenseMap<StringAttr, BlockQParams>;

/// The range that `observer` gives the values of these names together.
llvm::Expected<Interval> getCalibratedRange(ObserverOp observer,
                                            ArrayRef<StringRef> names,
                                            const Statistics *all);

/// Chooses parameters from the constants in `module` and from `statistics`,
/// which may be null. Changes nothing. With `refine`, weights of 4 bits get the
/// scales that round them best.
FailureOr<Bindings> chooseBindings(ModuleOp module,
                                   const Statistics *statistics, bool refine);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_DIALECT_QUANTPATTERN_TRANSFORMS_BINDING_H
