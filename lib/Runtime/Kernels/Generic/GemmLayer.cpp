//===- GemmLayer.cpp - A conv or linear with its kernel and packed weights ===//

#include "GemmLayer.h"
#include "Gemm.h"
#include "Runtime/Core/FilterScales.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

GemmAxis qopt_runtime::describeAxis(const Window &window, size_t input,
                                    size_t output) {
  return {input,
          output,
          window.size(),
          window.stride(),
          window.dilation(),
          window.pad_begin()};
}

static GemmProblem describeSizes(const NodeT &node, const Shape &input,
                                 const Shape &output) {
  bool isLinear = node.op == Operator::FullyConnected;
  GemmProblem p{};
  p.inChannels = input.back();
  p.outChannels = output.back();
  p.groups = node.groups;
  p.batch = isLinear ? 1 : input[0];
  size_t rows = getByteSize(input, 1) / input.back();
  p.y = isLinear ? GemmAxis{1, 1, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(0), input[1], output[1]);
  p.x = isLinear ? GemmAxis{rows, rows, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(1), input[2], output[2]);
  return p;
}

static void describeNumbers(const DelegateT &delegate, const NodeT &node,
                            GemmProblem &p) {
  const ValueT &input = *delegate.values[node.inputs[0]],
               &filter = *delegate.values[node.inputs[1]],
               &output = *delegate.values[node.output];
  p.weights = filter.type == ValueType::Float        ? WeightType::Float
              : filter.type == ValueType::FilterHalf ? WeightType::Half
              : filter.type == ValueType::FilterInt4 ? WeightType::Int4
                                                     : WeightType::Int8;
  p.isDynamic = input.type == ValueType::DynamicRows;
  p.isOneImage = input.type == ValueType::DynamicImages;
  if (p.isOneImage)
    p.batch = 1;
  p.hasFloatResult = output.type == ValueType::Float;
  p.inputScale = input.scale;
  p.inputZero = input.zero_point;
  p.outputZero = output.zero_point;
  auto toLimit = [&](float limit) {
    auto zero = static_cast<float>(output.zero_point);
    return p.hasFloatResult ? limit
                            : std::rint(std::clamp(limit / output.scale + zero,
                                                   -128.0f, 127.0f)) -
                                  zero;
  };
  p.min = toLimit(node.min);
  p.max = toLimit(node.max);
}

bool qopt_runtime::hasGemmKernel(InstructionSet instructions, const PlanT &plan,
                                 const DelegateT &delegate) {
  if (instructions != InstructionSet::Neon)
    return instructions != InstructionSet::None;
  // XNNPACK has kernels in assembly for each Arm core. But it would widen the
  // weights for float inputs, and its depthwise kernels lack float results for
  // int8 inputs, and large windows.
  const NodeT &node = *delegate.nodes.back();
  if (delegate.values[node.inputs[0]]->type == ValueType::Float)
    return node.op == Operator::FullyConnected
               ? delegate.values[node.inputs[1]]->type != ValueType::Float
               : !isNarrowConv(plan, delegate, node);
  constexpr uint64_t maxDepthwiseTaps = 25;
  return node.groups != 1 &&
         (delegate.values[node.output]->type == ValueType::Float ||
          uint64_t{node.windows.at(0).size()} * node.windows.at(1).size() >
              maxDepthwiseTaps);
}

static const GemmKernel *selectKernel(const SizedDelegate &sized,
                                      const NodeT &node, const GemmProblem &p,
                                      const int8_t *filters) {
  bool readsFloats =
      sized.delegate.values[node.inputs[0]]->type == ValueType::Float;
#ifdef __x86_64__
  bool isWide = sized.model.instructionSet == InstructionSet::Avx512Vnni;
  if (isNarrowConv(sized.model.plan, sized.delegate, node))
    return isWide && p.outChannels > 8 * p.groups ? &narrowConv16
                                                  : &narrowConv8;
  if (readsFloats && node.groups != 1)
    return isWide ? &floatDepthwise16 : &floatDepthwise8;
  if (readsFloats)
    return isWide ? &weightOnly16 : &weightOnly8;
  if (p.weights == WeightType::Int4)
    return isWide ? &fourBits16 : &fourBits8;
  if (node.groups != 1)
    return isWide ? &vnniDepthwise : &byteDepthwise8;
  if (isWide)
    return suitsVnniWinograd(p, filters) ? &vnniWinograd : &vnniDirect;
  if (suitsAvx2Winograd(p, filters))
    return &avx2Winograd;
  return p.chainLength != 0 ? &avx2Chains : &avx2Direct;
#else
  if (node.groups != 1)
    return readsFloats ? &floatDepthwise8 : &byteDepthwise8;
  require(readsFloats, "the plan mixes layers in one step");
  return &weightOnly8;
#endif
}

static Memory pack(const SizedDelegate &sized, const GemmLayer &layer,
                   const int8_t *filters,
                   const std::optional<FilterScales> &scales,
                   const ThreadPool &pool) {
  const auto &[model, delegate, shapes] = sized;
  const GemmProblem &p = layer.problem;
  const NodeT &node = layer.node;
  size_t width = p.outChannels, panelWidth = p.layout.panelWidth,
         groups = scales ? scales->count / width : 1;
  size_t rowBytes =
      getByteSize(*delegate.values[node.inputs[1]], shapes[node.inputs[1]]) /
      width;
  const auto *biases = static_cast<const uint32_t *>(
      node.inputs.size() > 2
          ? model.getConstant(delegate.values.at(node.inputs[2])->data,
                              4 * width)
          : nullptr);
  float outputScale = delegate.values[node.output]->scale;

  Memory packed(layer.countPanels() * p.layout.panelBytes);
  std::vector<float> ofGroups(pool.getCount() * panelWidth * groups);
  std::atomic<bool> isSound = true;
  pool.forEach(layer.countPanels(), [&](size_t thread, size_t index) {
    size_t first = index * panelWidth,
           count = std::min(panelWidth, width - first);
    float *given = &ofGroups[thread * panelWidth * groups];
    for (size_t i = 0; i < count * groups; ++i)
      given[i] = scales ? (*scales)[first * groups + i] : 1;
    char *panel = packed.get() + index * p.layout.panelBytes;
    auto *header = reinterpret_cast<float *>(panel);
    std::fill_n(header, 2 * panelWidth, 0);
    for (size_t i = 0; i < count; ++i)
      header[i] = groups != 1        ? 1
                  : p.hasFloatResult ? given[i]
                                     : p.inputScale * given[i] / outputScale;
    if (biases)
      std::memcpy(header + panelWidth, biases + first, 4 * count);
    if (!layer.kernel->pack(
            p,
            {filters + first * rowBytes, count, groups == 1 ? nullptr : given},
            panel))
      isSound = false;
  });
  require(
      isSound,
      "the plan declares that weights cannot overflow 16 bits, but they can");
  return packed;
}

GemmLayer::GemmLayer(const SizedDelegate &sized, const NodeT &node,
                     size_t chainLength, const ThreadPool &pool)
    : node(node), inputBuffer(sized.getBuffer(findInput(sized.delegate, node))),
      outputBuffer(sized.getBuffer(node.output)),
      problem(describeSizes(node, sized.shapes[node.inputs[0]],
                            sized.shapes[node.output])) {
  const auto &[model, delegate, shapes] = sized;
  const ValueT &filter = *delegate.values[node.inputs[1]];
  const Shape &shape = shapes[node.inputs[1]];
  describeNumbers(delegate, node, problem);
  problem.chainLength = chainLength;
  std::optional<FilterScales> scales;
  if (problem.weights == WeightType::Int8 ||
      problem.weights == WeightType::Int4)
    scales.emplace(model, filter, shape);
  size_t groups = scales ? scales->count / shape[0] : 1;
  problem.groupSize = getByteSize(shape, 1) / shape[0] / groups;
  require(groups == 1 ||
              (delegate.values[node.inputs[0]]->type == ValueType::Float &&
               node.groups == 1) ||
              (problem.weights == WeightType::Int4 && filter.scales_are_bf16 &&
               problem.groupSize % 32 == 0),
          "the plan has groups that the kernels lack");

  const auto *filters = static_cast<const int8_t *>(
      model.getConstant(filter.data, getByteSize(filter, shape)));
  kernel = selectKernel(sized, node, problem, filters);
#ifdef __x86_64__
  quantizeImage = model.instructionSet == InstructionSet::Avx2
                      ? quantizeImage8
                      : quantizeImage16;
#endif
  problem.layout = kernel->layOut(problem);
  std::string key = getPackingKey(kernel->name + std::to_string(chainLength),
                                  delegate, node, shape);
  problem.panels = model.packedWeights.find(key);
  if (!problem.panels)
    problem.panels =
        model.packedWeights.add(key, pack(sized, *this, filters, scales, pool));
}
