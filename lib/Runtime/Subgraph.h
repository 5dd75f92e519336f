//===- Subgraph.h - A delegate, replayed into XNNPACK ---------------------===//

#ifndef QOPT_LIB_RUNTIME_SUBGRAPH_H
#define QOPT_LIB_RUNTIME_SUBGRAPH_H

#include "Sizes.h"
#include "ThreadPool.h"

#include <memory>
#include <xnnpack.h>

namespace qopt_runtime {

/// What the delegates of a context share.
struct Engine {
  Engine(size_t threads, bool profiles);

  ThreadPool pool;
  /// For the values within delegates, which never run at the same time.
  std::unique_ptr<xnn_workspace, decltype(&xnn_release_workspace)> workspace;
  bool profiles;
};

/// A delegate at fixed sizes. XNNPACK can resize a runtime, but crashes on some
/// ops when the batch grows.
class Subgraph {
public:
  Subgraph(const Model &model, const qopt_plan::StepT &step, const Sizes &sizes,
           const Engine &engine);

  void run(void *const *buffers);

  /// Appends the times of the last run, if the engine profiles.
  void appendTimings(std::vector<Timing> &timings) const;

private:
  void create(const Model &model, uint32_t index,
              const std::vector<Shape> &shapes, const Engine &engine);
  void checkResults(const std::vector<Shape> &shapes) const;

  const qopt_plan::DelegateT &delegate;
  /// Null if all results are empty.
  std::unique_ptr<xnn_runtime, decltype(&xnn_delete_runtime)> runtime;
  std::vector<xnn_external_value> externals;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_SUBGRAPH_H
