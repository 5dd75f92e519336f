//===- CheckShapes.cpp - The shapes of the layers in one run --------------===//
//
// XNNPACK works out the shapes of results itself, and hardly checks those of
// operands. Where they differed from the plan's, it would leave its buffers.
//
//===----------------------------------------------------------------------===//

#include "Verify.h"

#include <algorithm>
#include <numeric>

using namespace qopt_plan;
using namespace qopt_runtime;

static void requireFit(bool condition) {
  require(condition,
          "at these sizes, the tensors of a layer do not fit together");
}

static Shape broadcast(Shape longer, Shape shorter) {
  if (longer.size() < shorter.size())
    std::swap(longer, shorter);
  auto size = longer.end() - static_cast<ptrdiff_t>(shorter.size());
  for (size_t other : shorter) {
    requireFit(*size == other || *size == 1 || other == 1);
    *size = std::max(*size, other);
    ++size;
  }
  return longer;
}

static Shape multiplyMatrices(const NodeT &node, const Shape &lhs, Shape rhs) {
  size_t rank = lhs.size();
  requireFit(rank >= 2 && rhs.size() == rank);
  if (node.transposes_rhs)
    std::swap(rhs[rank - 2], rhs.back());
  requireFit(lhs.back() == rhs[rank - 2]);
  Shape result =
      broadcast({lhs.begin(), lhs.end() - 2}, {rhs.begin(), rhs.end() - 2});
  result.insert(result.end(), {lhs[rank - 2], rhs.back()});
  return result;
}

/// In 128 bits, nothing that a plan can hold overflows.
static size_t slide(Operator op, const Window &window, __int128 input) {
  __int128 stride = window.stride(), begin = window.pad_begin(),
           end = window.pad_end();
  __int128 extent = (__int128(window.size()) - 1) * window.dilation() + 1;
  requireFit(window.size() > 0 && window.dilation() > 0 && stride > 0 &&
             std::max({extent, stride, begin}) <= INT32_MAX);
  if (op == Operator::Deconvolution) {
    __int128 size = (input - 1) * stride + extent - begin - end;
    requireFit(-end < stride && size >= stride && size <= INT64_MAX);
    return size;
  }
  requireFit(end >= 0 && input + begin + end >= extent);
  return (input + begin + end - extent) / stride + 1;
}

static Shape slide(const NodeT &node, const Shape &input, size_t channels) {
  requireFit(node.windows.size() == 2);
  return {input[0], slide(node.op, node.windows[0], input[1]),
          slide(node.op, node.windows[1], input[2]), channels};
}

static Shape convolve(const NodeT &node, const Shape &input,
                      const Shape &filter) {
  requireFit(input.size() == 4 && filter.size() == 4 && node.groups > 0 &&
             filter[0] % node.groups == 0 && input[3] % node.groups == 0 &&
             input[3] / node.groups == filter[3]);
  Shape result = slide(node, input, filter[0]);
  requireFit(node.windows[0].size() == filter[1] &&
             node.windows[1].size() == filter[2]);
  return result;
}

/// These are the limits of `xnn.max_pooling` and `xnn.average_pooling` that
/// keep XNNPACK within its input.
static Shape pool(const NodeT &node, const Shape &input) {
  requireFit(input.size() == 4);
  Shape result = slide(node, input, input[3]);
  bool isDilated = false, isPadded = false;
  for (const Window &window : node.windows) {
    isDilated |= window.dilation() > 1;
    isPadded |= window.pad_begin() > 0 || window.pad_end() > 0;
  }
  requireFit(!isDilated || (node.op == Operator::MaxPooling && !isPadded));
  const Window &rows = node.windows[0];
  auto countRows = [&](size_t padding) {
    return (padding + rows.stride() - 1) / rows.stride();
  };
  requireFit(node.op == Operator::MaxPooling || rows.pad_end() == 0 ||
             countRows(rows.pad_begin()) + countRows(rows.pad_end()) <=
                 result[1]);
  return result;
}

static Shape reduce(const NodeT &node, Shape shape) {
  requireFit(std::adjacent_find(node.axes.begin(), node.axes.end(),
                                std::greater_equal<>()) == node.axes.end());
  for (uint64_t axis : node.axes) {
    requireFit(axis < shape.size());
    shape[axis] = 1;
  }
  return shape;
}

static Shape transpose(const NodeT &node, const Shape &input) {
  Shape all(input.size()), result;
  std::iota(all.begin(), all.end(), 0);
  requireFit(std::is_permutation(all.begin(), all.end(), node.axes.begin(),
                                 node.axes.end()));
  for (uint64_t axis : node.axes)
    result.push_back(input[axis]);
  return result;
}

static Shape concatenate(const NodeT &node, const std::vector<Shape> &shapes) {
  Shape result = shapes[node.inputs[0]];
  requireFit(node.axes.size() == 1 && node.axes[0] < result.size());
  size_t axis = node.axes[0], length = 0;
  for (uint32_t input : node.inputs) {
    requireFit(shapes[input].size() == result.size());
    length += result[axis] = shapes[input][axis];
    requireFit(shapes[input] == result);
  }
  result[axis] = length;
  return result;
}

static bool liesWithin(const Shape &inner, const std::vector<uint64_t> &offsets,
                       const Shape &outer) {
  bool fits = !inner.empty() && inner.size() == outer.size() &&
              inner.size() == offsets.size();
  for (size_t dim = 0; fits && dim < inner.size(); ++dim)
    fits = inner[dim] <= outer[dim] && offsets[dim] <= outer[dim] - inner[dim];
  return fits;
}

static bool fits(const NodeT &node, const std::vector<Shape> &shapes) {
  const Shape &input = shapes[node.inputs[0]], &result = shapes[node.output];
  auto getSecond = [&]() -> const Shape & { return shapes[node.inputs[1]]; };
  auto biasFits = [&] {
    return node.inputs.size() == 2 ||
           shapes[node.inputs[2]] == Shape{result.back()};
  };
  switch (node.op) {
  case Operator::Add:
  case Operator::Divide:
  case Operator::Maximum:
  case Operator::Minimum:
  case Operator::Multiply:
  case Operator::Subtract:
    return result == broadcast(input, getSecond());
  case Operator::BatchMatrixMultiply:
    return result == multiplyMatrices(node, input, getSecond());
  case Operator::Convolution:
  case Operator::Deconvolution:
    return result == convolve(node, input, getSecond()) && biasFits();
  case Operator::FullyConnected:
    return !input.empty() && result.size() == input.size() &&
           std::equal(input.begin(), input.end() - 1, result.begin()) &&
           getSecond() == Shape{result.back(), input.back()} &&
           node.groups == 1 && biasFits();
  case Operator::AveragePooling:
  case Operator::MaxPooling:
    return result == pool(node, input);
  case Operator::Mean:
  case Operator::Sum:
    return result == reduce(node, input);
  case Operator::Concatenate:
    return result == concatenate(node, shapes);
  case Operator::Transpose:
    return result == transpose(node, input);
  case Operator::Reshape:
    return getByteSize(result, 1) == getByteSize(input, 1);
  case Operator::ResizeBilinear:
    return input.size() == 4 && result.size() == 4 && input[0] == result[0] &&
           input[3] == result[3];
  case Operator::Pad:
    return liesWithin(input, node.offsets, result);
  case Operator::Slice:
    require(liesWithin(result, node.offsets, input),
            "at these sizes, a slice reaches past the end of its tensor");
    return true;
  case Operator::Softmax:
    return !input.empty() && result == input;
  default:
    return result == input;
  }
}

void qopt_runtime::checkShapes(const ConvT &conv, const Shape &input,
                               const Shape &weight, const Shape &result) {
  requireFit(conv.groups > 0 && weight[0] % conv.groups == 0 &&
             input[1] == weight[1] * conv.groups && result[0] == input[0] &&
             result[1] == weight[0]);
  for (size_t dim = 2; dim < result.size(); ++dim) {
    const Window &window = conv.windows[dim - 2];
    requireFit(weight[dim] == window.size() &&
               result[dim] == slide(Operator::Convolution, window, input[dim]));
  }
}

void qopt_runtime::checkShapes(const DelegateT &delegate,
                               const std::vector<Shape> &shapes) {
  for (size_t value = 0; value < shapes.size(); ++value) {
    size_t rank = shapes[value].size();
    ValueType type = delegate.values[value]->type;
    requireFit(rank <= maxRank &&
               (type != ValueType::DynamicRows || rank > 0) &&
               (type != ValueType::DynamicImages || rank == 4));
  }
  for (const auto &node : delegate.nodes)
    requireFit(fits(*node, shapes));
}
