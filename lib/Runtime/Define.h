//===- Define.h - A plan's values and nodes, for XNNPACK ------------------===//

#ifndef QOPT_LIB_RUNTIME_DEFINE_H
#define QOPT_LIB_RUNTIME_DEFINE_H

#include "Sizes.h"

#include <xnnpack.h>

namespace qopt_runtime {

/// The bytes of a value's elements.
size_t getByteSize(const qopt_plan::ValueT &value, const Shape &shape);

/// Defines values, and holds what XNNPACK reads of them until it has created
/// its operators.
class ValueDefiner {
public:
  /// With `isReplay`, XNNPACK will not read the filters.
  ValueDefiner(xnn_subgraph_t subgraph, const Model &model, bool isReplay)
      : subgraph(subgraph), model(model), isReplay(isReplay) {}

  xnn_status define(const qopt_plan::ValueT &value, const Shape &shape,
                    uint32_t id, uint32_t flags);

private:
  xnn_status defineFilter(const qopt_plan::ValueT &value, const Shape &shape,
                          const void *data, uint32_t id);
  float *allocateFloats(size_t count);

  xnn_subgraph_t subgraph;
  const Model &model;
  bool isReplay;
  std::vector<std::unique_ptr<void, decltype(&free)>> temporaries;
};

/// `shapes` has one for each value of the delegate.
xnn_status defineNode(xnn_subgraph_t subgraph, const qopt_plan::NodeT &node,
                      const std::vector<Shape> &shapes);

/// Whether XNNPACK makes a second operator for the node. With its fusion off,
/// every other node is one operator.
bool hasClampOfItsOwn(const qopt_plan::NodeT &node);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_DEFINE_H
