//===- Selections.h - Outputs whose items a model selects -----------------===//
//
// Rounding may change the number and the order of a detector's boxes, and do no
// harm. So each is compared with the one that is most like it.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_DRIVER_SELECTIONS_H
#define QOPT_LIB_DRIVER_SELECTIONS_H

#include "qopt/Driver/Samples.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt {

/// For each result of `entry`, how many of its first dimensions count items
/// that the results of layers select; 0 if there are none.
std::vector<size_t> findSelectedRanks(func::FuncOp entry);

/// For each item of `exact`, the nearest one of `actual`, or zeros if that has
/// none. The first `rank` dimensions count the items.
Array matchItems(const QoptTensor &exact, const QoptTensor &actual,
                 size_t rank);

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_SELECTIONS_H
