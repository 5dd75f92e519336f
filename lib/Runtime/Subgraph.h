//===- Subgraph.h - Nodes of a delegate, replayed into XNNPACK --*- C++ -*-===//

#ifndef QOPT_LIB_RUNTIME_SUBGRAPH_H
#define QOPT_LIB_RUNTIME_SUBGRAPH_H

#include "Sizes.h"
#include "ThreadPool.h"

#include <map>
#include <memory>
#include <xnnpack.h>

namespace qopt_runtime {

/// What the delegates of a context share. They never run at the same time.
struct Engine {
  Engine(size_t threads, bool profiles);

  ThreadPool pool;
  /// For the values within subgraphs.
  std::unique_ptr<xnn_workspace, decltype(&xnn_release_workspace)> workspace;
  /// For the values between the parts of a delegate, and within a product.
  Memory between, scratch;
  bool profiles;
};

/// Nodes of a delegate that run together. Values have their ids in the
/// delegate.
struct Part {
  std::vector<const qopt_plan::NodeT *> nodes;
  /// The values that others make or read, and whether these nodes make them.
  std::map<uint32_t, bool> edges;
};

/// XNNPACK's runtime at fixed sizes. It can be resized, but crashes on some ops
/// when the batch grows.
class Subgraph {
public:
  Subgraph(const Model &model, const qopt_plan::DelegateT &delegate,
           const Part &part, const std::vector<Shape> &shapes,
           PackedWeights::Session &weights, const Engine &engine);

  /// `addresses` has one for each value of the delegate.
  void run(const std::vector<void *> &addresses);

  /// The microseconds of each node in the last run, if the engine profiles.
  std::vector<uint64_t> getTimes(const Part &part) const;

private:
  uint32_t findId(uint32_t value) const;
  void checkResults(const Part &part, const std::vector<Shape> &shapes) const;

  /// The delegate's id of each of XNNPACK's values, in order.
  std::vector<uint32_t> values;
  std::unique_ptr<xnn_runtime, decltype(&xnn_delete_runtime)> runtime;
  std::vector<xnn_external_value> externals;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_SUBGRAPH_H
