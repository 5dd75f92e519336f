//===- DefineNodes.cpp - A plan's nodes, for XNNPACK ----------------------===//

#include "Define.h"

#include <algorithm>
#include <cmath>

using namespace qopt_plan;
using namespace qopt_runtime;

namespace {
class NodeDefiner {
public:
  NodeDefiner(xnn_subgraph_t subgraph, const NodeT &node,
              const std::vector<Shape> &shapes)
      : subgraph(subgraph), node(node), shapes(shapes),
        input(node.inputs.at(0)), shape(getShape(node.output)) {}

  xnn_status define();

private:
  const Shape &getShape(uint32_t id) const { return shapes.at(id); }
  uint32_t getBias() const {
    return node.inputs.size() > 2 ? node.inputs[2] : XNN_INVALID_VALUE_ID;
  }

  xnn_status defineBinary(xnn_binary_operator kind);
  xnn_status defineUnary(xnn_unary_operator kind);
  xnn_status defineReduction(xnn_reduce_operator kind);
  xnn_status defineWindowed();
  xnn_status defineConcatenation();
  xnn_status definePad();

  xnn_subgraph_t subgraph;
  const NodeT &node;
  const std::vector<Shape> &shapes;
  uint32_t input;
  /// The result's.
  const Shape &shape;
};
} // namespace

xnn_status NodeDefiner::defineBinary(xnn_binary_operator kind) {
  xnn_binary_params range{node.min, node.max};
  return xnn_define_binary(subgraph, kind, &range, input, node.inputs.at(1),
                           node.output, /*flags=*/0);
}

xnn_status NodeDefiner::defineUnary(xnn_unary_operator kind) {
  xnn_unary_params params{{node.min, node.max}};
  if (kind == xnn_unary_elu)
    params.elu = {node.alpha};
  if (kind == xnn_unary_leaky_relu)
    params.leaky_relu = {node.alpha};
  return xnn_define_unary(subgraph, kind, &params, input, node.output,
                          /*flags=*/0);
}

xnn_status NodeDefiner::defineReduction(xnn_reduce_operator kind) {
  require(getByteSize(getShape(input), 1) / getByteSize(shape, 1) < (1 << 23),
          "at these sizes, a mean has 2^23 elements or more");
  return xnn_define_static_reduce(subgraph, kind, node.axes.size(),
                                  node.axes.data(), input, node.output,
                                  XNN_FLAG_KEEP_DIMS);
}

xnn_status NodeDefiner::defineWindowed() {
  const Window &y = node.windows.at(0), &x = node.windows.at(1);
  uint32_t top = y.pad_begin(), bottom = std::max(y.pad_end(), 0);
  uint32_t left = x.pad_begin(), right = std::max(x.pad_end(), 0);
  if (node.op == Operator::AveragePooling)
    return xnn_define_average_pooling_2d(
        subgraph, top, right, bottom, left, y.size(), x.size(), y.stride(),
        x.stride(), node.min, node.max, input, node.output, /*flags=*/0);
  if (node.op == Operator::MaxPooling)
    return xnn_define_max_pooling_2d(subgraph, top, right, bottom, left,
                                     y.size(), x.size(), y.stride(), x.stride(),
                                     y.dilation(), x.dilation(), node.min,
                                     node.max, input, node.output, /*flags=*/0);

  uint32_t filter = node.inputs.at(1);
  size_t inChannels = getShape(filter).at(3);
  size_t outChannels = getShape(filter).at(0) / node.groups;
  if (node.op == Operator::Deconvolution)
    return xnn_define_deconvolution_2d(
        subgraph, top, right, bottom, left, bottom - y.pad_end(),
        right - x.pad_end(), y.size(), x.size(), y.stride(), x.stride(),
        y.dilation(), x.dilation(), node.groups, inChannels, outChannels,
        node.min, node.max, input, filter, getBias(), node.output, /*flags=*/0);
  // XNNPACK takes its depthwise kernels for groups of one channel.
  return xnn_define_convolution_2d(
      subgraph, top, right, bottom, left, y.size(), x.size(), y.stride(),
      x.stride(), y.dilation(), x.dilation(), node.groups, inChannels,
      outChannels, node.min, node.max, input, filter, getBias(), node.output,
      /*flags=*/0);
}

xnn_status NodeDefiner::defineConcatenation() {
  auto axis = static_cast<int32_t>(node.axes.at(0));
  const std::vector<uint32_t> &in = node.inputs;
  switch (in.size()) {
  case 2:
    return xnn_define_concatenate2(subgraph, axis, in[0], in[1], node.output,
                                   /*flags=*/0);
  case 3:
    return xnn_define_concatenate3(subgraph, axis, in[0], in[1], in[2],
                                   node.output, /*flags=*/0);
  case 4:
    return xnn_define_concatenate4(subgraph, axis, in[0], in[1], in[2], in[3],
                                   node.output, /*flags=*/0);
  case 5:
    return xnn_define_concatenate5(subgraph, axis, in[0], in[1], in[2], in[3],
                                   in[4], node.output, /*flags=*/0);
  default:
    return xnn_status_invalid_parameter;
  }
}

xnn_status NodeDefiner::definePad() {
  std::vector<size_t> after = getShape(input);
  for (size_t dim = 0; dim < after.size(); ++dim)
    after[dim] = shape.at(dim) - after[dim] - node.offsets.at(dim);
  return xnn_define_static_constant_pad(subgraph, node.offsets.data(),
                                        after.data(), node.alpha, input,
                                        node.output, /*flags=*/0);
}

xnn_status NodeDefiner::define() {
  switch (node.op) {
  case Operator::Add:
    return defineBinary(xnn_binary_add);
  case Operator::Divide:
    return defineBinary(xnn_binary_divide);
  case Operator::Maximum:
    return defineBinary(xnn_binary_maximum);
  case Operator::Minimum:
    return defineBinary(xnn_binary_minimum);
  case Operator::Multiply:
    return defineBinary(xnn_binary_multiply);
  case Operator::Subtract:
    return defineBinary(xnn_binary_subtract);
  case Operator::Abs:
    return defineUnary(xnn_unary_abs);
  case Operator::Clamp:
    return defineUnary(xnn_unary_clamp);
  case Operator::Convert:
    return defineUnary(xnn_unary_convert);
  case Operator::Elu:
    return defineUnary(xnn_unary_elu);
  case Operator::Gelu:
    return defineUnary(xnn_unary_gelu);
  case Operator::Hardswish:
    return defineUnary(xnn_unary_hardswish);
  case Operator::LeakyRelu:
    return defineUnary(xnn_unary_leaky_relu);
  case Operator::Negate:
    return defineUnary(xnn_unary_negate);
  case Operator::Sigmoid:
    return defineUnary(xnn_unary_sigmoid);
  case Operator::Tanh:
    return defineUnary(xnn_unary_tanh);
  case Operator::Mean:
    return defineReduction(xnn_reduce_mean);
  case Operator::Sum:
    return defineReduction(xnn_reduce_sum);
  case Operator::AveragePooling:
  case Operator::Convolution:
  case Operator::Deconvolution:
  case Operator::MaxPooling:
    return defineWindowed();
  case Operator::Concatenate:
    return defineConcatenation();
  case Operator::Pad:
    return definePad();
  case Operator::BatchMatrixMultiply:
    return xnn_define_batch_matrix_multiply(
        subgraph, input, node.inputs.at(1), node.output,
        node.transposes_rhs ? XNN_FLAG_TRANSPOSE_B : 0);
  case Operator::FullyConnected:
    return xnn_define_fully_connected(subgraph, node.min, node.max, input,
                                      node.inputs.at(1), getBias(), node.output,
                                      /*flags=*/0);
  case Operator::Reshape:
    return xnn_define_static_reshape(subgraph, shape.size(), shape.data(),
                                     input, node.output, /*flags=*/0);
  case Operator::ResizeBilinear:
    return xnn_define_static_resize_bilinear_2d(
        subgraph, shape.at(1), shape.at(2), input, node.output,
        node.align_corners ? XNN_FLAG_ALIGN_CORNERS : 0);
  case Operator::Slice:
    return xnn_define_static_slice(subgraph, shape.size(), node.offsets.data(),
                                   shape.data(), input, node.output,
                                   /*flags=*/0);
  case Operator::Softmax:
    return xnn_define_softmax(subgraph, input, node.output, /*flags=*/0);
  case Operator::Transpose:
    return xnn_define_static_transpose(subgraph, node.axes.size(),
                                       node.axes.data(), input, node.output,
                                       /*flags=*/0);
  }
  return xnn_status_invalid_parameter;
}

xnn_status qopt_runtime::defineNode(xnn_subgraph_t subgraph, const NodeT &node,
                                    const std::vector<Shape> &shapes) {
  return NodeDefiner(subgraph, node, shapes).define();
}

bool qopt_runtime::hasClampOfItsOwn(const NodeT &node) {
  switch (node.op) {
  case Operator::Add:
  case Operator::Divide:
  case Operator::Maximum:
  case Operator::Minimum:
  case Operator::Multiply:
  case Operator::Subtract:
    return node.min != -INFINITY || node.max != INFINITY;
  default:
    return false;
  }
}
