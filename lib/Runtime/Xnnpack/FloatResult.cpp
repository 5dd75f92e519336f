//===- FloatResult.cpp - A static layer with a float result ---------------===//
//
// XNNPACK's operators for dynamic int8 give floats, and take the parameters of
// their input from the caller. With fixed ones, they are a static layer. They
// have no depthwise kernel, so such a conv runs in float on the dequantized
// input.
//
//===----------------------------------------------------------------------===//

#include "FloatResult.h"
#include "Define.h"
#include "Quirks.h"
#include "Subgraph.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

bool qopt_runtime::hasFloatResult(const DelegateT &delegate) {
  if (delegate.nodes.size() != 1)
    return false;
  const NodeT &node = *delegate.nodes.front();
  return node.op != Operator::Convert &&
         delegate.values[node.inputs[0]]->type == ValueType::Int8 &&
         delegate.values[node.output]->type == ValueType::Float;
}

namespace {
class FixedParameters final : public LoadedDelegate {
public:
  FixedParameters(const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override;
  void appendTimings(std::vector<Timing> &timings,
                     double microseconds) const override {
    timings.push_back({node.layer, EnumNameOperator(node.op), xnnpackEngine,
                       true, microseconds});
  }

private:
  void create(const SizedDelegate &sized);
  void reshape(const Shape &input);

  const NodeT &node;
  Engine &engine;
  size_t inputBuffer, outputBuffer;
  WeightsCache cache;
  std::unique_ptr<xnn_operator, decltype(&xnn_delete_operator)> op;
  /// The same for each row or image.
  std::vector<xnn_quantization_params> parameters;
};

class InFloat final : public LoadedDelegate {
public:
  InFloat(const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override { subgraph->run(buffers); }
  void appendTimings(std::vector<Timing> &timings,
                     double microseconds) const override {
    subgraph->appendTimings(timings, microseconds);
  }

private:
  DelegateT delegate;
  std::unique_ptr<LoadedDelegate> subgraph;
};
} // namespace

FixedParameters::FixedParameters(const SizedDelegate &sized, Engine &engine)
    : node(*sized.delegate.nodes.front()), engine(engine),
      inputBuffer(sized.getBuffer(node.inputs[0])),
      outputBuffer(sized.getBuffer(node.output)),
      cache(sized.model.packedWeights), op(nullptr, xnn_delete_operator) {
  check(xnn_initialize(/*allocator=*/nullptr), "start on this processor");
  create(sized);
  const Shape &shape = sized.shapes[node.inputs[0]];
  const ValueT &input = *sized.delegate.values[node.inputs[0]];
  size_t count = node.op == Operator::FullyConnected
                     ? getByteSize(shape, 1) / shape.back()
                     : shape.front();
  parameters.assign(count + XNN_EXTRA_QUANTIZATION_PARAMS,
                    {input.zero_point, input.scale});
  reshape(shape);
}

void FixedParameters::create(const SizedDelegate &sized) {
  const auto &[model, delegate, shapes] = sized;
  const ValueT &filter = *delegate.values[node.inputs[1]];
  const Shape &shape = shapes[node.inputs[1]];
  size_t width = shape.front(), depth = shape.back();
  const auto *weights = static_cast<const int8_t *>(
      model.getConstant(filter.data, getByteSize(shape, 1)));
  const auto *scales =
      static_cast<const float *>(model.getConstant(filter.scales, 4 * width));
  const auto *bias = static_cast<const float *>(
      node.inputs.size() > 2
          ? model.getConstant(delegate.values[node.inputs[2]]->data, 4 * width)
          : nullptr);
  std::string key = getPackingKey("xnnpack", delegate, node, shape);
  std::vector<int8_t> safer;
  if (!model.packedWeights.find(key))
    safer = separatePairs(weights, getByteSize(shape, 1), depth);
  if (!safer.empty())
    weights = safer.data();
  cache.expect(weights, key, /*repacks=*/false);

  xnn_operator_t created = nullptr;
  xnn_status status = xnn_status_success;
  if (node.op == Operator::FullyConnected) {
    status = xnn_create_fully_connected_nc_qd8_f32_qc8w(
        depth, width, depth, width, scales, weights, bias, node.min, node.max,
        /*flags=*/0, /*code_cache=*/nullptr, cache.get(), &created);
  } else {
    const Window &y = node.windows.at(0), &x = node.windows.at(1);
    status = (node.op == Operator::Convolution
                  ? xnn_create_convolution2d_nhwc_qd8_f32_qc8w
                  : xnn_create_deconvolution2d_nhwc_qd8_f32_qc8w)(
        y.pad_begin(), std::max(x.pad_end(), 0), std::max(y.pad_end(), 0),
        x.pad_begin(), y.size(), x.size(), y.stride(), x.stride(), y.dilation(),
        x.dilation(), node.groups, depth, width / node.groups,
        depth * node.groups, width, scales, weights, bias, node.min, node.max,
        /*flags=*/0, /*code_cache=*/nullptr, cache.get(), &created);
  }
  check(status, "create an operator");
  op.reset(created);
  require(!cache.hasFailed, "XNNPACK failed to pack a weight");
}

void FixedParameters::reshape(const Shape &input) {
  constexpr const char *action = "take these sizes";
  pthreadpool_t pool = asPthreadpool(engine.pool);
  if (node.op == Operator::FullyConnected)
    return check(xnn_reshape_fully_connected_nc_qd8_f32_qc8w(
                     op.get(), getByteSize(input, 1) / input.back(), pool),
                 action);
  if (node.op == Operator::Deconvolution)
    return check(xnn_reshape_deconvolution2d_nhwc_qd8_f32_qc8w(
                     op.get(), input[0], input[1], input[2],
                     std::max(-node.windows[0].pad_end(), 0),
                     std::max(-node.windows[1].pad_end(), 0), nullptr, nullptr,
                     pool),
                 action);
  // Only a transient indirection buffer would need a workspace.
  size_t workspace = 0, alignment = 0;
  check(xnn_reshape_convolution2d_nhwc_qd8_f32_qc8w(
            op.get(), input[0], input[1], input[2], &workspace, &alignment,
            nullptr, nullptr, pool),
        action);
}

void FixedParameters::run(void *const *buffers) {
  const auto *input = static_cast<const int8_t *>(buffers[inputBuffer]);
  auto *output = static_cast<float *>(buffers[outputBuffer]);
  auto setUp = node.op == Operator::FullyConnected
                   ? xnn_setup_fully_connected_nc_qd8_f32_qc8w
                   : xnn_setup_deconvolution2d_nhwc_qd8_f32_qc8w;
  check(node.op == Operator::Convolution
            ? xnn_setup_convolution2d_nhwc_qd8_f32_qc8w(
                  op.get(), /*workspace=*/nullptr, input, output,
                  parameters.data())
            : setUp(op.get(), input, output, parameters.data()),
        "bind its buffers");
  check(xnn_run_operator(op.get(), asPthreadpool(engine.pool)), "run");
}

InFloat::InFloat(const SizedDelegate &sized, Engine &engine) {
  delegate.externals = sized.delegate.externals;
  for (const auto &value : sized.delegate.values)
    delegate.values.push_back(std::make_unique<ValueT>(*value));
  auto layer = std::make_unique<NodeT>(*sized.delegate.nodes.front());
  auto convert = std::make_unique<NodeT>();
  convert->op = Operator::Convert;
  convert->layer = layer->layer;
  convert->inputs = {layer->inputs[0]};
  convert->output = layer->inputs[0] = delegate.values.size();
  delegate.values.push_back(std::make_unique<ValueT>());
  delegate.values[layer->inputs[1]]->widen = true;

  std::vector<Shape> shapes = sized.shapes;
  shapes.push_back(sized.shapes[convert->inputs[0]]);
  delegate.nodes.push_back(std::move(convert));
  delegate.nodes.push_back(std::move(layer));
  subgraph = loadSubgraph({sized.model, delegate, std::move(shapes)}, engine);
}

std::unique_ptr<LoadedDelegate>
qopt_runtime::loadFloatResult(const SizedDelegate &sized, Engine &engine) {
  const NodeT &node = *sized.delegate.nodes.front();
  bool isDepthwise =
      node.groups > 1 && sized.shapes[node.inputs[1]].back() == 1;
  if (isDepthwise || sized.delegate.values[node.inputs[0]]->data >= 0)
    return std::make_unique<InFloat>(sized, engine);
  return std::make_unique<FixedParameters>(sized, engine);
}
