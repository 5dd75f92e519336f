//===- Product.cpp - A conv or linear that the runtime computes -----------===//

#include "Product.h"

#include <algorithm>
#include <cmath>
#include <cpuinfo.h>
#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

/// A block's inputs stay in the second cache while the panels pass by.
static constexpr size_t bytesOfBlock = size_t(1) << 18;
static constexpr size_t minRowsOfBlock = 24, maxRowsOfBlock = 132;
/// More tasks than threads let a thread that is done help a slower one.
static constexpr size_t tasksOfThread = 8;

KernelFamily qopt_runtime::chooseKernelFamily() {
  uint32_t level = getProcessorLevel();
  bool hasVnni = level == 4 && cpuinfo_has_x86_avx512vnni();
  const char *variable = std::getenv("QOPT_KERNELS");
  std::string name = variable ? variable : "";
  if (name.empty()) {
    // XNNPACK's kernels for AMX and for AVX-VNNI have a higher peak than ours.
    if (hasVnni && !cpuinfo_has_x86_amx_int8())
      return KernelFamily::Vnni;
    return level == 3 && !cpuinfo_has_x86_avxvnni() ? KernelFamily::Avx2
                                                    : KernelFamily::Xnnpack;
  }
  if (name == "xnnpack")
    return KernelFamily::Xnnpack;
  if (name != "avx2" && name != "avx512_vnni")
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "'; expected xnnpack, avx2 or avx512_vnni");
  if (name == "avx2" ? level < 3 : !hasVnni)
    throw std::runtime_error("QOPT_KERNELS is '" + name +
                             "', which this processor lacks");
  return name == "avx2" ? KernelFamily::Avx2 : KernelFamily::Vnni;
}

/// Whether each group has one input and one output channel.
static bool isDepthwise(const PlanT &plan, const NodeT &node,
                        const ValueT &filter) {
  auto equals = [&](uint32_t size, int64_t number) {
    return plan.sizes.at(size).operation() == Operation::Number &&
           plan.sizes[size].value() == number;
  };
  return equals(filter.shape.at(0), node.groups) &&
         equals(filter.shape.at(3), 1);
}

bool Product::canTake(const Model &model, const DelegateT &delegate,
                      const NodeT &node) {
  bool isLinear = node.op == Operator::FullyConnected;
  if (model.kernelFamily == KernelFamily::Xnnpack ||
      (!isLinear && node.op != Operator::Convolution))
    return false;
  const ValueT &input = *delegate.values.at(node.inputs.at(0)),
               &filter = *delegate.values.at(node.inputs.at(1));
  if (node.groups != 1 &&
      (isLinear || model.kernelFamily != KernelFamily::Vnni ||
       !isDepthwise(model.plan, node, filter)))
    return false;
  ValueType output = delegate.values.at(node.output)->type;
  return filter.type == ValueType::FilterInt8 && !filter.widen &&
         !filter.scales_are_bf16 &&
         ((input.type == ValueType::Int8 && output == ValueType::Int8) ||
          (input.type == ValueType::DynamicRows && output == ValueType::Float &&
           isLinear));
}

static ProductAxis describeAxis(const Window &window, size_t input,
                                size_t output) {
  return {input,
          output,
          window.size(),
          window.stride(),
          window.dilation(),
          window.pad_begin()};
}

static ProductProblem describeSizes(const NodeT &node, const Shape &input,
                                    const Shape &output) {
  bool isLinear = node.op == Operator::FullyConnected;
  ProductProblem p{};
  p.inChannels = input.back();
  p.outChannels = output.back();
  p.batch = isLinear ? 1 : input[0];
  size_t rows = getByteSize(input, 1) / input.back();
  p.y = isLinear ? ProductAxis{1, 1, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(0), input[1], output[1]);
  p.x = isLinear ? ProductAxis{rows, rows, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(1), input[2], output[2]);
  return p;
}

static const ProductKernel *selectKernel(KernelFamily family, const NodeT &node,
                                         const ProductProblem &problem) {
#ifdef __x86_64__
  if (family == KernelFamily::Vnni)
    return node.groups == 1 ? &vnniDirect : &vnniDepthwise;
  return suitsWinograd(problem) ? &avx2Winograd : &avx2Direct;
#else
  throw std::logic_error("the runtime has no products for this processor");
#endif
}

Product::Product(const Model &model, const DelegateT &delegate,
                 const NodeT &node, const std::vector<Shape> &shapes,
                 PackedWeights::Session &weights, const ThreadPool &pool)
    : problem(describeSizes(node, shapes[node.inputs[0]], shapes[node.output])),
      threads(pool.getCount()) {
  const ValueT &input = *delegate.values[node.inputs[0]],
               &output = *delegate.values[node.output];
  ProductProblem &p = problem;
  p.isDynamic = input.type == ValueType::DynamicRows;
  p.inputZero = input.zero_point;
  p.outputZero = output.zero_point;
  auto toLimit = [&](float limit) {
    auto zero = static_cast<float>(output.zero_point);
    return p.isDynamic ? limit
                       : std::rint(std::clamp(limit / output.scale + zero,
                                              -128.0f, 127.0f)) -
                             zero;
  };
  p.min = toLimit(node.min);
  p.max = toLimit(node.max);

  kernel = selectKernel(model.kernelFamily, node, p);
  p.layout = kernel->layOut(p);
  pack(model, delegate, node, weights, pool);
  splitWork();
}

void Product::pack(const Model &model, const DelegateT &delegate,
                   const NodeT &node, PackedWeights::Session &weights,
                   const ThreadPool &pool) {
  const ValueT &input = *delegate.values[node.inputs[0]],
               &filter = *delegate.values[node.inputs[1]],
               &output = *delegate.values[node.output];
  ProductProblem &p = problem;
  size_t depth = p.y.size * p.x.size * p.inChannels / node.groups,
         width = p.outChannels;
  const auto *data = static_cast<const int8_t *>(
      model.getConstant(filter.data, width * depth));
  const auto *scales =
      static_cast<const float *>(model.getConstant(filter.scales, 4 * width));
  const auto *biases = static_cast<const uint32_t *>(
      node.inputs.size() > 2
          ? model.getConstant(delegate.values.at(node.inputs[2])->data,
                              4 * width)
          : nullptr);
  size_t panelWidth = p.layout.panelWidth, panels = divideUp(width, panelWidth);
  char *packed = weights.takeBlock(panels * p.layout.panelBytes);
  p.panels = packed;
  pool.forEach(weights.isReplay() ? 0 : panels, [&](size_t, size_t index) {
    size_t first = index * panelWidth,
           count = std::min(panelWidth, width - first);
    char *panel = packed + index * p.layout.panelBytes;
    auto *ownScales = reinterpret_cast<float *>(panel);
    std::fill_n(ownScales, 2 * panelWidth, 0);
    for (size_t i = 0; i < count; ++i)
      ownScales[i] = p.isDynamic
                         ? scales[first + i]
                         : input.scale * scales[first + i] / output.scale;
    if (biases)
      std::memcpy(ownScales + panelWidth, biases + first, 4 * count);
    kernel->pack(p, data + first * depth, count, panel);
  });
}

void Product::splitWork() {
  const ProductLayout &layout = problem.layout;
  size_t most = layout.rowsOfTile == 1
                    ? 1
                    : std::clamp(bytesOfBlock / layout.rowStride,
                                 minRowsOfBlock, maxRowsOfBlock);
  size_t blocks = divideUp(layout.rows, most);
  // Threads that share a block would each gather all of it.
  if (layout.rows >= threads * 2 * minRowsOfBlock)
    blocks = roundUp(blocks, threads);
  rowsOfBlock = roundUp(divideUp(layout.rows, blocks), layout.rowsOfTile);
  shares = threads == 1
               ? 1
               : std::min(divideUp(problem.outChannels, layout.panelWidth),
                          divideUp(tasksOfThread * threads, blocks));
  scratchOfThread = getPaddedSize(
      cacheLine + rowsOfBlock * (layout.rowStride + layout.spareBytesOfRow) +
      layout.spareBytes);
}

void Product::run(const void *input, void *output, const ThreadPool &pool,
                  char *scratch) const {
  // A thread's memory starts with the first row that it has gathered.
  auto getGathered = [&](size_t thread) -> size_t & {
    return *reinterpret_cast<size_t *>(scratch + thread * scratchOfThread);
  };
  for (size_t thread = 0; thread < threads; ++thread)
    getGathered(thread) = SIZE_MAX;
  size_t rows = problem.layout.rows,
         panels = divideUp(problem.outChannels, problem.layout.panelWidth);
  pool.forEach(
      divideUp(rows, rowsOfBlock) * shares, [&](size_t thread, size_t task) {
        size_t first = task / shares * rowsOfBlock, share = task % shares;
        ProductBlock block{input, output, first,
                           std::min(rowsOfBlock, rows - first),
                           scratch + thread * scratchOfThread + cacheLine};
        if (std::exchange(getGathered(thread), first) != first)
          kernel->gather(problem, block);
        for (size_t panel = share * panels / shares;
             panel < (share + 1) * panels / shares; ++panel)
          kernel->multiply(problem, block, panel);
      });
}
