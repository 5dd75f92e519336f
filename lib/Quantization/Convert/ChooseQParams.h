//===- ChooseQParams.h - The parameters of observers ----------------------===//

#ifndef QOPT_LIB_QUANTIZATION_CONVERT_CHOOSEQPARAMS_H
#define QOPT_LIB_QUANTIZATION_CONVERT_CHOOSEQPARAMS_H

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Statistics.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::qopt::quant_pattern {

/// The parameters of each observer that is in use, by its name.
using Bindings = DenseMap<StringAttr, BlockQParams>;

/// Chooses parameters from the constants in `module` and from `statistics`,
/// which may be null. Changes nothing. With `refine`, weights of 4 bits get the
/// scales that round them best.
FailureOr<Bindings> chooseBindings(ModuleOp module,
                                   const Statistics *statistics, bool refine);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_CONVERT_CHOOSEQPARAMS_H
