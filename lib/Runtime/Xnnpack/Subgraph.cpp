//===- Subgraph.cpp - A delegate, replayed into XNNPACK -------------------===//

#include "Subgraph.h"
#include "Define.h"

#include <algorithm>
#include <string>

using namespace qopt_plan;
using namespace qopt_runtime;

static_assert(XNN_MAX_TENSOR_DIMS == maxRank);
static_assert(XNN_EXTRA_BYTES <= static_cast<int>(Padding::Bytes));
static_assert(XNN_EXTRA_QUANTIZATION_PARAMS >= 15,
              "with AVX-512, this XNNPACK gets the last row of a dynamic "
              "linear wrong; build it with utils/setup --only-xnnpack");

/// XNNPACK's fusion of a clamp into a padded convolution corrupts the padding,
/// and the compiler has folded clamps already. Its public header lacks the
/// flag.
static constexpr uint32_t noOperatorFusion = 0x80000000;

void qopt_runtime::check(xnn_status status, const char *action) {
  if (status == xnn_status_out_of_memory)
    throw std::bad_alloc();
  if (status != xnn_status_success)
    throw std::runtime_error(std::string("XNNPACK failed to ") + action +
                             ", with status " + std::to_string(status));
}

static xnn_workspace_t getWorkspace(Engine &engine) {
  if (!engine.workspace) {
    xnn_workspace_t created = nullptr;
    check(xnn_create_workspace(&created), "create a workspace");
    engine.workspace = {created, xnn_release_workspace};
  }
  return static_cast<xnn_workspace_t>(engine.workspace.get());
}

/// Whether XNNPACK packs the second input of `node` when it is loaded.
static bool packsFilter(const DelegateT &delegate, const NodeT &node) {
  bool multiplies = node.op == Operator::Convolution ||
                    node.op == Operator::Deconvolution ||
                    node.op == Operator::FullyConnected ||
                    node.op == Operator::BatchMatrixMultiply;
  return multiplies && delegate.values[node.inputs[1]]->data >= 0;
}

namespace {
class Subgraph final : public LoadedDelegate {
public:
  Subgraph(const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override;
  void appendTimings(std::vector<Timing> &timings, double) const override;

private:
  void define(xnn_subgraph_t subgraph, const SizedDelegate &sized,
              ValueDefiner &definer);
  void checkResults(const std::vector<Shape> &shapes) const;

  const DelegateT &delegate;
  WeightsCache cache;
  std::unique_ptr<xnn_runtime, decltype(&xnn_delete_runtime)> runtime;
  /// One for each of the delegate's.
  std::vector<xnn_external_value> externals;
};
} // namespace

/// Values keep their ids. Each node gets a further one for a constant filter,
/// since two nodes may pack the same filter in different ways.
void Subgraph::define(xnn_subgraph_t subgraph, const SizedDelegate &sized,
                      ValueDefiner &definer) {
  std::vector<Shape> shapes = sized.shapes;
  std::vector<bool> isDefined(shapes.size());
  auto defineOnce = [&](uint32_t id, uint32_t flags) {
    if (!isDefined[id])
      check(definer.define(*delegate.values[id], shapes[id], id, flags),
            "define a value");
    isDefined[id] = true;
  };
  for (const External &external : delegate.externals) {
    defineOnce(external.value(), external.is_output()
                                     ? XNN_VALUE_FLAG_EXTERNAL_OUTPUT
                                     : XNN_VALUE_FLAG_EXTERNAL_INPUT);
    externals.push_back({external.value(), nullptr});
  }

  for (const auto &given : delegate.nodes) {
    NodeT node = *given;
    if (packsFilter(delegate, node)) {
      const Shape &shape = sized.shapes[node.inputs[1]];
      // The batched matmul sets a stride only while it packs.
      check(definer.defineFilter(
                *delegate.values[node.inputs[1]], shape, shapes.size(),
                getPackingKey("xnnpack", delegate, node, shape),
                node.op == Operator::BatchMatrixMultiply),
            "define a filter");
      node.inputs[1] = shapes.size();
      shapes.push_back(shape);
      isDefined.push_back(true);
    }
    for (uint32_t input : node.inputs)
      defineOnce(input, /*flags=*/0);
    defineOnce(node.output, /*flags=*/0);
    check(defineNode(subgraph, node, shapes), EnumNameOperator(node.op));
  }
}

Subgraph::Subgraph(const SizedDelegate &sized, Engine &engine)
    : delegate(sized.delegate), cache(sized.model.packedWeights),
      runtime(nullptr, xnn_delete_runtime) {
  check(xnn_initialize(/*allocator=*/nullptr), "start on this processor");
  xnn_subgraph_t subgraph = nullptr;
  check(xnn_create_subgraph(delegate.values.size() + delegate.nodes.size(),
                            /*flags=*/0, &subgraph),
        "create a subgraph");
  std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> owner(
      subgraph, xnn_delete_subgraph);
  ValueDefiner definer(subgraph, sized.model, cache);
  define(subgraph, sized, definer);

  xnn_runtime_t created = nullptr;
  check(xnn_create_runtime_v4(
            subgraph, cache.get(), getWorkspace(engine),
            asPthreadpool(engine.pool),
            noOperatorFusion | (engine.profiles ? XNN_FLAG_BASIC_PROFILING : 0),
            &created),
        "create its operators");
  runtime.reset(created);
  require(!cache.hasFailed, "XNNPACK failed to pack a weight");
  check(xnn_reshape_runtime(runtime.get()), "take these sizes");
  checkResults(sized.shapes);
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
            "at these sizes, the tensors of a layer do not fit together");
  }
}

void Subgraph::run(void *const *buffers) {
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

void Subgraph::appendTimings(std::vector<Timing> &timings, double) const {
  std::vector<uint64_t> times(2 * delegate.nodes.size());
  size_t needed = 0;
  check(xnn_get_runtime_profiling_info(
            runtime.get(), xnn_profile_info_operator_timing,
            times.size() * sizeof(uint64_t), times.data(), &needed),
        "give its times");
  auto next = times.begin();
  for (const auto &node : delegate.nodes) {
    uint64_t time = *next++;
    if (hasClampOfItsOwn(*node))
      time += *next++;
    timings.push_back({node->layer, EnumNameOperator(node->op), xnnpackEngine,
                       true, static_cast<double>(time)});
  }
}

std::unique_ptr<LoadedDelegate>
qopt_runtime::loadSubgraph(const SizedDelegate &sized, Engine &engine) {
  return std::make_unique<Subgraph>(sized, engine);
}
