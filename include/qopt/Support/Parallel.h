//===- Parallel.h - Share the work on a large constant --------------------===//

#ifndef QOPT_SUPPORT_PARALLEL_H
#define QOPT_SUPPORT_PARALLEL_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace mlir::qopt {

/// Calls `work` for each number below `count`, and from several threads if the
/// calls go through many `elements` in all. LLVM's own `parallelFor` keeps its
/// threads, and would wait for them forever after a `fork`.
void forEachInParallel(int64_t count, int64_t elements,
                       function_ref<void(int64_t)> work);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_PARALLEL_H
