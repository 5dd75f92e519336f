//===- Subgraph.cpp - Nodes of a delegate, replayed into XNNPACK ----------===//

#include "Subgraph.h"
#include "Define.h"

#include <algorithm>
#include <string>

using namespace qopt_plan;
using namespace qopt_runtime;

static_assert(XNN_EXTRA_BYTES <= static_cast<int>(Padding::Bytes));
static_assert(XNN_EXTRA_QUANTIZATION_PARAMS >= 15,
              "with AVX-512, this XNNPACK gets the last row of a dynamic "
              "linear wrong; build it with utils/setup --only-xnnpack");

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

Engine::Engine(size_t threads, bool profiles)
    : pool(threads), workspace(nullptr, xnn_release_workspace),
      profiles(profiles) {
  check(xnn_initialize(/*allocator=*/nullptr), "start on this processor");
  xnn_workspace_t created = nullptr;
  check(xnn_create_workspace(&created), "create a workspace");
  workspace.reset(created);
}

uint32_t Subgraph::findId(uint32_t value) const {
  return std::lower_bound(values.begin(), values.end(), value) - values.begin();
}

Subgraph::Subgraph(const Model &model, const DelegateT &delegate,
                   const Part &part, const std::vector<Shape> &shapes,
                   PackedWeights::Session &weights, const Engine &engine)
    : runtime(nullptr, xnn_delete_runtime) {
  for (const NodeT *node : part.nodes) {
    values.insert(values.end(), node->inputs.begin(), node->inputs.end());
    values.push_back(node->output);
  }
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());

  xnn_subgraph_t subgraph = nullptr;
  check(xnn_create_subgraph(values.size(), /*flags=*/0, &subgraph),
        "create a subgraph");
  std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> owner(
      subgraph, xnn_delete_subgraph);
  ValueDefiner definer(subgraph, model, weights.isReplay());
  std::vector<Shape> ownShapes;
  for (uint32_t value : values) {
    uint32_t id = ownShapes.size(), flags = 0;
    if (auto edge = part.edges.find(value); edge != part.edges.end()) {
      flags = edge->second ? XNN_VALUE_FLAG_EXTERNAL_OUTPUT
                           : XNN_VALUE_FLAG_EXTERNAL_INPUT;
      externals.push_back({id, nullptr});
    }
    check(definer.define(*delegate.values[value],
                         ownShapes.emplace_back(shapes[value]), id, flags),
          "define a value");
  }
  for (const NodeT *node : part.nodes) {
    NodeT renumbered = *node;
    renumbered.output = findId(node->output);
    for (uint32_t &input : renumbered.inputs)
      input = findId(input);
    check(defineNode(subgraph, renumbered, ownShapes),
          EnumNameOperator(node->op));
    if (node->op == Operator::BatchMatrixMultiply)
      if (int32_t data = delegate.values[node->inputs[1]]->data; data >= 0)
        weights.alwaysRepack(model.constants[data]);
  }

  xnn_runtime_t created = nullptr;
  check(xnn_create_runtime_v4(
            subgraph, weights.getCache(), engine.workspace.get(),
            engine.pool.get(),
            noOperatorFusion | (engine.profiles ? XNN_FLAG_BASIC_PROFILING : 0),
            &created),
        "create its operators");
  runtime.reset(created);
  check(xnn_reshape_runtime(runtime.get()), "take these sizes");
  checkResults(part, shapes);
}

/// XNNPACK works out the shapes itself, and would write past a smaller buffer.
void Subgraph::checkResults(const Part &part,
                            const std::vector<Shape> &shapes) const {
  for (const auto &edge : part.edges) {
    Shape actual(XNN_MAX_TENSOR_DIMS);
    size_t rank = 0;
    check(xnn_get_external_value_shape(runtime.get(), findId(edge.first), &rank,
                                       actual.data()),
          "give a shape");
    actual.resize(rank);
    require(getByteSize(actual, 1) == getByteSize(shapes[edge.first], 1),
            "at these sizes, the tensors of a delegate do not fit together");
  }
}

void Subgraph::run(const std::vector<void *> &addresses) {
  bool moved = false;
  for (xnn_external_value &external : externals) {
    void *data = addresses[values[external.id]];
    moved |= std::exchange(external.data, data) != data;
  }
  if (moved)
    check(
        xnn_setup_runtime_v2(runtime.get(), externals.size(), externals.data()),
        "bind its buffers");
  check(xnn_invoke_runtime(runtime.get()), "run");
}

std::vector<uint64_t> Subgraph::getTimes(const Part &part) const {
  std::vector<uint64_t> times(2 * part.nodes.size());
  size_t needed = 0;
  check(xnn_get_runtime_profiling_info(
            runtime.get(), xnn_profile_info_operator_timing,
            times.size() * sizeof(uint64_t), times.data(), &needed),
        "give its times");
  auto next = times.begin();
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    times[i] = *next++;
    if (hasClampOfItsOwn(*part.nodes[i]))
      times[i] += *next++;
  }
  times.resize(part.nodes.size());
  return times;
}
