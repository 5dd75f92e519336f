//===- Subgraph.h - A delegate, replayed into XNNPACK ---------------------===//

#ifndef QOPT_LIB_RUNTIME_SUBGRAPH_H
#define QOPT_LIB_RUNTIME_SUBGRAPH_H

#include "Model.h"

#include <memory>
#include <xnnpack.h>

namespace qopt_runtime {

/// Memory for the values within delegates, which never run at the same time.
using Workspace =
    std::unique_ptr<xnn_workspace, decltype(&xnn_release_workspace)>;

/// Also initializes XNNPACK.
Workspace createWorkspace();

class Subgraph {
public:
  /// Packs the delegate's weights, and sizes the workspace for it.
  Subgraph(const qopt_plan::DelegateT &delegate, const Model &model,
           const Workspace &workspace, pthreadpool_t pool);

  void run(void *const *buffers);

private:
  const qopt_plan::DelegateT &delegate;
  std::unique_ptr<xnn_runtime, decltype(&xnn_delete_runtime)> runtime;
  std::vector<xnn_external_value> externals;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_SUBGRAPH_H
