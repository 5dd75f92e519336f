//===- Outlining.h - Turn groups into functions ---------------------------===//

#ifndef QOPT_LIB_PARTITION_OUTLINING_H
#define QOPT_LIB_PARTITION_OUTLINING_H

#include "Grouping.h"

#include "mlir/IR/SymbolTable.h"

namespace mlir::qopt::xnn {

/// Moves each group of `block` into a delegate in `symbols`, and calls it. They
/// are numbered from `firstNumber`. Constants that only the groups used are
/// left behind, unused.
void outlineGroups(Block &block, ArrayRef<Group> groups, const NodeSet &all,
                   SymbolTable &symbols, unsigned firstNumber);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_OUTLINING_H
