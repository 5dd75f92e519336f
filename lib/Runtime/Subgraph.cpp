//===- Subgraph.cpp - A delegate, replayed into XNNPACK -------------------===//

#include "Subgraph.h"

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

/// Every value takes its index in the plan as its ID.
static xnn_status defineValue(xnn_subgraph_t subgraph, const ValueT &value,
                              const Model &model, uint32_t id, uint32_t flags) {
  size_t rank = value.shape.size();
  const size_t *shape = value.shape.data();
  const void *data = value.data ? model.getWeights(*value.data) : nullptr;
  switch (value.type) {
  case ValueType::Float:
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, rank, shape,
                                   data, id, flags, &id);
  case ValueType::Int8:
    return xnn_define_quantized_tensor_value(
        subgraph, xnn_datatype_qint8, value.zero_point, value.scales.at(0),
        rank, shape, data, id, flags, &id);
  case ValueType::FilterInt8:
  case ValueType::BiasInt32:
    require(value.scales.size() == value.shape.at(0),
            "the plan lacks a scale for each channel");
    return xnn_define_channelwise_quantized_tensor_value(
        subgraph,
        value.type == ValueType::FilterInt8 ? xnn_datatype_qcint8
                                            : xnn_datatype_qcint32,
        value.scales.data(), rank, /*channel_dim=*/0, shape, data, id, flags,
        &id);
  }
  return xnn_status_invalid_parameter;
}

static uint32_t getBias(const NodeT &node) {
  return node.inputs.size() > 2 ? node.inputs[2] : XNN_INVALID_VALUE_ID;
}

static xnn_status defineWindowed(xnn_subgraph_t subgraph, const NodeT &node,
                                 const DelegateT &delegate) {
  const Window &y = node.windows.at(0), &x = node.windows.at(1);
  uint32_t input = node.inputs.at(0);
  if (node.op == Operator::AveragePooling)
    return xnn_define_average_pooling_2d(
        subgraph, y.pad_begin(), x.pad_end(), y.pad_end(), x.pad_begin(),
        y.size(), x.size(), y.stride(), x.stride(), node.min, node.max, input,
        node.output, /*flags=*/0);
  if (node.op == Operator::MaxPooling)
    return xnn_define_max_pooling_2d(
        subgraph, y.pad_begin(), x.pad_end(), y.pad_end(), x.pad_begin(),
        y.size(), x.size(), y.stride(), x.stride(), y.dilation(), x.dilation(),
        node.min, node.max, input, node.output, /*flags=*/0);

  // XNNPACK takes its depthwise kernels for groups of one channel.
  const std::vector<uint64_t> &filter =
      delegate.values.at(node.inputs.at(1))->shape;
  require(node.groups != 0, "the plan has a convolution without groups");
  return xnn_define_convolution_2d(
      subgraph, y.pad_begin(), x.pad_end(), y.pad_end(), x.pad_begin(),
      y.size(), x.size(), y.stride(), x.stride(), y.dilation(), x.dilation(),
      node.groups, filter.at(3), filter.at(0) / node.groups, node.min, node.max,
      input, node.inputs[1], getBias(node), node.output, /*flags=*/0);
}

static xnn_status defineNode(xnn_subgraph_t subgraph, const NodeT &node,
                             const DelegateT &delegate) {
  uint32_t input = node.inputs.at(0);
  auto defineBinary = [&](xnn_binary_operator kind) {
    xnn_binary_params range{node.min, node.max};
    return xnn_define_binary(subgraph, kind, &range, input, node.inputs.at(1),
                             node.output, /*flags=*/0);
  };
  auto defineUnary = [&](xnn_unary_operator kind) {
    xnn_unary_params range{{node.min, node.max}};
    return xnn_define_unary(subgraph, kind, &range, input, node.output,
                            /*flags=*/0);
  };

  switch (node.op) {
  case Operator::Add:
    return defineBinary(xnn_binary_add);
  case Operator::Subtract:
    return defineBinary(xnn_binary_subtract);
  case Operator::Multiply:
    return defineBinary(xnn_binary_multiply);
  case Operator::Clamp:
    return defineUnary(xnn_unary_clamp);
  case Operator::Convert:
    return defineUnary(xnn_unary_convert);
  case Operator::AveragePooling:
  case Operator::Convolution:
  case Operator::MaxPooling:
    return defineWindowed(subgraph, node, delegate);
  case Operator::FullyConnected:
    return xnn_define_fully_connected(subgraph, node.min, node.max, input,
                                      node.inputs.at(1), getBias(node),
                                      node.output, /*flags=*/0);
  case Operator::Mean:
    return xnn_define_static_reduce(subgraph, xnn_reduce_mean, node.axes.size(),
                                    node.axes.data(), input, node.output,
                                    XNN_FLAG_KEEP_DIMS);
  case Operator::Reshape: {
    const std::vector<uint64_t> &shape = delegate.values.at(node.output)->shape;
    return xnn_define_static_reshape(subgraph, shape.size(), shape.data(),
                                     input, node.output, /*flags=*/0);
  }
  case Operator::Transpose:
    return xnn_define_static_transpose(subgraph, node.axes.size(),
                                       node.axes.data(), input, node.output,
                                       /*flags=*/0);
  }
  return xnn_status_invalid_parameter;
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
  for (uint32_t id = 0; id < numValues; ++id)
    check(defineValue(subgraph, *delegate.values[id], model, id, flags[id]),
          "define a value");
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
