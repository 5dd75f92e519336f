//===- Gemm.cpp - A conv or linear that the runtime computes --------------===//

#include "Gemm.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

/// A block's inputs stay in the second cache while the panels pass by.
static constexpr size_t bytesOfBlock = size_t(1) << 18;
static constexpr size_t minRowsOfBlock = 24, maxRowsOfBlock = 132;
/// More tasks than threads let a thread that is done help a slower one.
static constexpr size_t tasksOfThread = 8;

static GemmAxis describeAxis(const Window &window, size_t input,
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
  p.batch = isLinear ? 1 : input[0];
  size_t rows = getByteSize(input, 1) / input.back();
  p.y = isLinear ? GemmAxis{1, 1, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(0), input[1], output[1]);
  p.x = isLinear ? GemmAxis{rows, rows, 1, 1, 1, 0}
                 : describeAxis(node.windows.at(1), input[2], output[2]);
  return p;
}

static const GemmKernel *selectKernel(InstructionSet instructions,
                                      const NodeT &node,
                                      const GemmProblem &problem) {
#ifdef __x86_64__
  if (instructions == InstructionSet::Avx512Vnni)
    return node.groups == 1 ? &vnniDirect : &vnniDepthwise;
  if (node.groups != 1)
    return &avx2Depthwise;
  return suitsWinograd(problem) ? &avx2Winograd : &avx2Direct;
#else
  throw std::logic_error("the runtime has no GEMM kernels for this processor");
#endif
}

Gemm::Gemm(const SizedDelegate &sized, const NodeT &node, Engine &engine)
    : node(node), engine(engine),
      inputBuffer(sized.getBuffer(findInput(sized.delegate, node))),
      outputBuffer(sized.getBuffer(node.output)),
      problem(describeSizes(node, sized.shapes[node.inputs[0]],
                            sized.shapes[node.output])),
      threads(engine.pool.getCount()) {
  const DelegateT &delegate = sized.delegate;
  const ValueT &input = *delegate.values[node.inputs[0]],
               &output = *delegate.values[node.output];
  GemmProblem &p = problem;
  p.isDynamic = input.type == ValueType::DynamicRows;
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

  kernel = selectKernel(sized.model.instructionSet, node, p);
  p.layout = kernel->layOut(p);
  pack(sized);
  splitWork();
  engine.scratch.reserve(threads * scratchOfThread);
}

void Gemm::pack(const SizedDelegate &sized) {
  const auto &[model, delegate, shapes] = sized;
  std::string key =
      getPackingKey(kernel->name, delegate, node, shapes[node.inputs[1]]);
  problem.panels = model.packedWeights.find(key);
  if (problem.panels)
    return;

  const ValueT &input = *delegate.values[node.inputs[0]],
               &filter = *delegate.values[node.inputs[1]],
               &output = *delegate.values[node.output];
  GemmProblem &p = problem;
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
  Memory packed(panels * p.layout.panelBytes);
  engine.pool.forEach(panels, [&](size_t, size_t index) {
    size_t first = index * panelWidth,
           count = std::min(panelWidth, width - first);
    char *panel = packed.get() + index * p.layout.panelBytes;
    auto *ownScales = reinterpret_cast<float *>(panel);
    std::fill_n(ownScales, 2 * panelWidth, 0);
    for (size_t i = 0; i < count; ++i)
      ownScales[i] = p.hasFloatResult
                         ? scales[first + i]
                         : input.scale * scales[first + i] / output.scale;
    if (biases)
      std::memcpy(ownScales + panelWidth, biases + first, 4 * count);
    kernel->pack(p, data + first * depth, count, panel);
  });
  p.panels = model.packedWeights.add(key, std::move(packed));
}

void Gemm::splitWork() {
  const GemmLayout &layout = problem.layout;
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

void Gemm::run(void *const *buffers) {
  char *scratch = engine.scratch.get();
  // A thread's memory starts with the first row that it has gathered.
  auto getGathered = [&](size_t thread) -> size_t & {
    return *reinterpret_cast<size_t *>(scratch + thread * scratchOfThread);
  };
  for (size_t thread = 0; thread < threads; ++thread)
    getGathered(thread) = SIZE_MAX;
  size_t rows = problem.layout.rows,
         panels = divideUp(problem.outChannels, problem.layout.panelWidth);
  engine.pool.forEach(
      divideUp(rows, rowsOfBlock) * shares, [&](size_t thread, size_t task) {
        size_t first = task / shares * rowsOfBlock, share = task % shares;
        GemmBlock block{buffers[inputBuffer], buffers[outputBuffer], first,
                        std::min(rowsOfBlock, rows - first),
                        scratch + thread * scratchOfThread + cacheLine};
        if (std::exchange(getGathered(thread), first) != first)
          kernel->gather(problem, block);
        for (size_t panel = share * panels / shares;
             panel < (share + 1) * panels / shares; ++panel)
          kernel->multiply(problem, block, panel);
      });
}

namespace {
class Gemms final : public LoadedDelegate {
public:
  Gemms(const SizedDelegate &sized, Engine &engine)
      : profiles(engine.profiles) {
    // A kernel quantizes a dynamic input itself, as it gathers the rows.
    for (const auto &node : sized.delegate.nodes)
      if (node->op != Operator::Convert)
        layers.push_back({Gemm(sized, *node, engine), {}});
  }

  void run(void *const *buffers) override {
    auto now = [&] { return profiles ? Clock::now() : Clock::time_point(); };
    for (Layer &layer : layers) {
      Clock::time_point start = now();
      layer.gemm.run(buffers);
      layer.time = now() - start;
    }
  }

  void appendTimings(std::vector<Timing> &timings, double) const override {
    for (const auto &[gemm, time] : layers)
      timings.push_back({gemm.node.layer, EnumNameOperator(gemm.node.op),
                         ownEngine, true, time.count()});
  }

private:
  using Clock = std::chrono::steady_clock;
  struct Layer {
    Gemm gemm;
    std::chrono::duration<double, std::micro> time;
  };

  std::vector<Layer> layers;
  bool profiles;
};
} // namespace

std::unique_ptr<LoadedDelegate>
qopt_runtime::loadGemms(const SizedDelegate &sized, Engine &engine) {
  return std::make_unique<Gemms>(sized, engine);
}
