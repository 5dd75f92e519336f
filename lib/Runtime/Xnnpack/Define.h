//===- Define.h - A plan's values and nodes, for XNNPACK ------------------===//

#ifndef QOPT_LIB_RUNTIME_XNNPACK_DEFINE_H
#define QOPT_LIB_RUNTIME_XNNPACK_DEFINE_H

#include "Runtime/Core/Sizes.h"
#include "Runtime/Core/ThreadPool.h"
#include "WeightsCache.h"

namespace qopt_runtime {

/// Throws unless `status` is a success. `action` completes "failed to".
void check(xnn_status status, const char *action);

/// What XNNPACK takes for `pool`.
pthreadpool_t asPthreadpool(ThreadPool &pool);

/// Defines values, and holds what XNNPACK reads of them until it has created
/// its operators.
class ValueDefiner {
public:
  ValueDefiner(xnn_subgraph_t subgraph, const Model &model, WeightsCache &cache)
      : subgraph(subgraph), model(model), cache(cache) {}

  xnn_status define(const qopt_plan::ValueT &value, const Shape &shape,
                    uint32_t id, uint32_t flags);
  /// Defines the constant filter of one node, which XNNPACK will pack to `key`.
  xnn_status defineFilter(const qopt_plan::ValueT &value, const Shape &shape,
                          uint32_t id, const std::string &key, bool repacks);

private:
  xnn_status define(const qopt_plan::ValueT &value, const Shape &shape,
                    const void *data, uint32_t id, uint32_t flags);
  xnn_status defineQuantizedFilter(const qopt_plan::ValueT &value,
                                   const Shape &shape, const void *data,
                                   uint32_t id);
  void *allocate(size_t bytes);

  xnn_subgraph_t subgraph;
  const Model &model;
  WeightsCache &cache;
  std::vector<std::unique_ptr<void, decltype(&free)>> temporaries;
};

/// `shapes` has one for each value of the delegate.
xnn_status defineNode(xnn_subgraph_t subgraph, const qopt_plan::NodeT &node,
                      const std::vector<Shape> &shapes);

/// Whether XNNPACK makes a second operator for the node. With its fusion off,
/// every other node is one operator.
bool hasClampOfItsOwn(const qopt_plan::NodeT &node);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_XNNPACK_DEFINE_H
