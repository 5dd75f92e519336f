//===- Subgraph.h - A delegate, replayed into XNNPACK ---------------------===//

#ifndef QOPT_LIB_RUNTIME_XNNPACK_SUBGRAPH_H
#define QOPT_LIB_RUNTIME_XNNPACK_SUBGRAPH_H

#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

/// XNNPACK's runtime at fixed sizes. It can be resized, but crashes on some ops
/// when the batch grows.
std::unique_ptr<LoadedDelegate> loadSubgraph(const SizedDelegate &sized,
                                             Engine &engine);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_XNNPACK_SUBGRAPH_H
