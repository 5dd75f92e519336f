//===- Subgraph.cpp - A delegate, replayed into XNNPACK -------------------===//

#include "Subgraph.h"
#include "Define.h"

#include <string>

using namespace qopt_plan;
using namespace qopt_runtime;

static_assert(XNN_EXTRA_BYTES <= static_cast<int>(Padding::Bytes));

/// XNNPACK's fusion of a clamp into a padded convolution corrupts the padding,
/// and the compiler has folded clamps already. Its public header lacks the
/// flag.
static constexpr uint32_t noOperatorFusion = 0x80000000;

static void check(xnn_status status, const char *action) {
  if (status == xnn_status_out_of_memory)
    throw std::bad_alloc();
  if (status != xnn_status_success)
    throw std::runtime_error(std::string("XNNPACK failed to ") + action +
                             ", with status " + std::to_string(status));
}

Workspace qopt_runtime::createWorkspace() {
  check(xnn_initialize(/*allocator=*/nullptr), "start on this processor");
  xnn_workspace_t workspace = nullptr;
  check(xnn_create_workspace(&workspace), "create a workspace");
  return {workspace, xnn_release_workspace};
}

Subgraph::Subgraph(const DelegateT &delegate, const Model &model,
                   const Workspace &workspace, pthreadpool_t pool)
    : delegate(delegate), runtime(nullptr, xnn_delete_runtime) {
  auto numValues = static_cast<uint32_t>(delegate.values.size());
  xnn_subgraph_t subgraph = nullptr;
  check(xnn_create_subgraph(numValues, /*flags=*/0, &subgraph),
        "create a subgraph");
  std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> owner(
      subgraph, xnn_delete_subgraph);

  std::vector<uint32_t> flags(numValues);
  for (const External &external : delegate.externals) {
    flags.at(external.value()) = external.is_output()
                                     ? XNN_VALUE_FLAG_EXTERNAL_OUTPUT
                                     : XNN_VALUE_FLAG_EXTERNAL_INPUT;
    externals.push_back({external.value(), nullptr});
  }
  // Every value takes its index in the plan as its ID.
  ValueDefiner values(subgraph, model);
  for (uint32_t id = 0; id < numValues; ++id)
    check(values.define(*delegate.values[id], id, flags[id]), "define a value");
  for (const auto &node : delegate.nodes)
    check(defineNode(subgraph, *node, delegate), EnumNameOperator(node->op));

  xnn_runtime_t created = nullptr;
  check(xnn_create_runtime_v4(subgraph, /*weights_cache=*/nullptr,
                              workspace.get(), pool, noOperatorFusion,
                              &created),
        "create its operators");
  runtime.reset(created);
  check(xnn_reshape_runtime(created), "plan its memory");
}

void Subgraph::run(void *const *buffers) {
  for (size_t i = 0; i < externals.size(); ++i)
    externals[i].data = buffers[delegate.externals[i].buffer()];
  check(xnn_setup_runtime_v2(runtime.get(), externals.size(), externals.data()),
        "bind its buffers");
  check(xnn_invoke_runtime(runtime.get()), "run");
}
