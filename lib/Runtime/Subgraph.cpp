//===- Subgraph.cpp - A delegate, replayed into XNNPACK -------------------===//

#include "Subgraph.h"
#include "Define.h"

#include <algorithm>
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

Engine::Engine(size_t threads, bool profiles)
    : pool(threads), workspace(nullptr, xnn_release_workspace),
      profiles(profiles) {
  check(xnn_initialize(/*allocator=*/nullptr), "start on this processor");
  xnn_workspace_t created = nullptr;
  check(xnn_create_workspace(&created), "create a workspace");
  workspace.reset(created);
}

Subgraph::Subgraph(const Model &model, const StepT &step, const Sizes &sizes,
                   const Engine &engine)
    : delegate(*model.plan.delegates[step.index]),
      runtime(nullptr, xnn_delete_runtime) {
  std::vector<Shape> shapes;
  bool hasEmptyValue = false, hasResult = false;
  for (const auto &value : delegate.values)
    hasEmptyValue |=
        getByteSize(shapes.emplace_back(sizes.getShape(value->shape)), 1) == 0;
  for (const External &external : delegate.externals) {
    const Buffer &buffer =
        model.plan.buffers[step.buffers.at(external.buffer())];
    size_t bytes = getByteSize(*delegate.values.at(external.value()),
                               shapes[external.value()]);
    require(bytes <= sizes[buffer.size()] &&
                (!external.is_output() || buffer.space() == Space::Arena),
            "the plan binds a value to a buffer that does not suit it");
    hasResult |= external.is_output() && bytes != 0;
    externals.push_back({external.value(), nullptr});
  }
  if (!hasResult)
    return;
  require(!hasEmptyValue,
          "at these sizes, a tensor within a delegate is empty");
  create(model, step.index, shapes, engine);
  check(xnn_reshape_runtime(runtime.get()), "take these sizes");
  checkResults(shapes);
}

void Subgraph::create(const Model &model, uint32_t index,
                      const std::vector<Shape> &shapes, const Engine &engine) {
  auto numValues = static_cast<uint32_t>(delegate.values.size());
  xnn_subgraph_t subgraph = nullptr;
  check(xnn_create_subgraph(numValues, /*flags=*/0, &subgraph),
        "create a subgraph");
  std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> owner(
      subgraph, xnn_delete_subgraph);

  std::vector<uint32_t> flags(numValues);
  for (const External &external : delegate.externals)
    flags[external.value()] = external.is_output()
                                  ? XNN_VALUE_FLAG_EXTERNAL_OUTPUT
                                  : XNN_VALUE_FLAG_EXTERNAL_INPUT;
  // Every value takes its index in the plan as its ID.
  PackedWeights::Session weights(model.packedWeights[index]);
  ValueDefiner values(subgraph, model, weights.isReplay());
  for (uint32_t id = 0; id < numValues; ++id)
    check(values.define(*delegate.values[id], shapes[id], id, flags[id]),
          "define a value");
  for (const auto &node : delegate.nodes) {
    check(defineNode(subgraph, *node, shapes), EnumNameOperator(node->op));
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
  weights.complete();
}

/// XNNPACK works out the shapes itself, and would write past a smaller buffer.
void Subgraph::checkResults(const std::vector<Shape> &shapes) const {
  for (const External &external : delegate.externals) {
    Shape actual(XNN_MAX_TENSOR_DIMS);
    size_t rank = 0;
    check(xnn_get_external_value_shape(runtime.get(), external.value(), &rank,
                                       actual.data()),
          "give a shape");
    actual.resize(rank);
    require(getByteSize(actual, 1) == getByteSize(shapes[external.value()], 1),
            "at these sizes, the tensors of a delegate do not fit together");
  }
}

void Subgraph::run(void *const *buffers) {
  if (!runtime)
    return;
  bool moved = false;
  for (size_t i = 0; i < externals.size(); ++i) {
    void *data = buffers[delegate.externals[i].buffer()];
    moved |= std::exchange(externals[i].data, data) != data;
  }
  if (moved)
    check(
        xnn_setup_runtime_v2(runtime.get(), externals.size(), externals.data()),
        "bind its buffers");
  check(xnn_invoke_runtime(runtime.get()), "run");
}

void Subgraph::appendTimings(std::vector<Timing> &timings) const {
  if (!runtime)
    return;
  // With no fusion, XNNPACK has an operator for each node.
  std::vector<uint64_t> times(delegate.nodes.size());
  size_t needed = 0;
  check(xnn_get_runtime_profiling_info(
            runtime.get(), xnn_profile_info_operator_timing,
            times.size() * sizeof(uint64_t), times.data(), &needed),
        "give its times");
  for (size_t i = 0; i < times.size(); ++i)
    timings.push_back({delegate.nodes[i]->layer,
                       EnumNameOperator(delegate.nodes[i]->op), true,
                       static_cast<double>(times[i])});
}
