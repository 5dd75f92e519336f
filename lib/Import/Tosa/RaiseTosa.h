//===- RaiseTosa.h - TOSA's ops -------------------------------------------===//

#ifndef QOPT_LIB_IMPORT_TOSA_RAISETOSA_H
#define QOPT_LIB_IMPORT_TOSA_RAISETOSA_H

#include "Import/Raise/Raising.h"

namespace mlir::qopt {

/// Raises a convolution, a pool, a resize or a matrix product. Null for any
/// other op, and where nn has no such form of it.
Value raiseTosaLayer(Raiser &b, Operation *op);

/// The numbers of a constant `!tosa.shape`.
std::optional<SmallVector<int64_t>> readShape(Value shape);

/// TOSA lists the padding before and after each dimension in turn.
std::array<SmallVector<int64_t>, 2> splitPadding(ArrayRef<int64_t> padding);

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_TOSA_RAISETOSA_H
