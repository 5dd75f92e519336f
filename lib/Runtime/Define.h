//===- Define.h - A plan's values and nodes, for XNNPACK ------------------===//

#ifndef QOPT_LIB_RUNTIME_DEFINE_H
#define QOPT_LIB_RUNTIME_DEFINE_H

#include "Model.h"

#include <xnnpack.h>

namespace qopt_runtime {

/// Defines values, and holds what XNNPACK reads of them until it has created
/// its operators.
class ValueDefiner {
public:
  ValueDefiner(xnn_subgraph_t subgraph, const Model &model)
      : subgraph(subgraph), model(model) {}

  xnn_status define(const qopt_plan::ValueT &value, uint32_t id,
                    uint32_t flags);

private:
  xnn_status defineFilter(const qopt_plan::ValueT &value, const void *data,
                          uint32_t id);

  xnn_subgraph_t subgraph;
  const Model &model;
  std::vector<std::vector<float>> widened;
  std::vector<std::vector<uint16_t>> groupScales;
};

xnn_status defineNode(xnn_subgraph_t subgraph, const qopt_plan::NodeT &node,
                      const qopt_plan::DelegateT &delegate);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_DEFINE_H
