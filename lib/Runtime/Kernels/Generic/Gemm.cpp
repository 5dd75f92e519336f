//===- Gemm.cpp - Convs and linears that the runtime computes -------------===//

#include "Gemm.h"
#include "GemmLayer.h"

#include <algorithm>
#include <chrono>

using namespace qopt_plan;
using namespace qopt_runtime;

static constexpr size_t minRowsOfBlock = 24, maxRowsOfBlock = 132;
/// More tasks than threads let a thread that is done help a slower one.
static constexpr size_t tasksOfThread = 8;
/// For fewer products, handing tasks over takes longer than they do.
static constexpr size_t minParallelProducts = size_t(1) << 16;

namespace {
/// Layers that gather one input in the same way. A task multiplies a block of
/// rows by a share of all their panels.
class Siblings {
public:
  void splitWork(Engine &engine, bool hasEpilogue);
  void run(void *const *buffers, Engine &engine,
           const Epilogue *epilogue) const;

  std::vector<GemmLayer> layers;
  size_t panels = 0;
  /// Each task then has whole rows of the result, in its own scratch memory.
  bool runsEpilogue = false;
  /// In a loop, the panels that were read last are still in the cache. From
  /// memory, they come faster in their order.
  bool runsBackwards = false;
  /// Of the last run, if the engine profiles.
  std::chrono::duration<double, std::micro> time{};

private:
  void runTask(void *const *buffers, char *scratch, size_t task,
               const Epilogue *epilogue) const;

  size_t rowsOfBlock = 0, shares = 0;
  /// A thread's memory has the first row that it has gathered, the kernel's
  /// scratch, and then any results.
  size_t scratchOfThread = 0, resultsOffset = 0, resultBytesOfPixel = 0;
};
} // namespace

void Siblings::splitWork(Engine &engine, bool hasEpilogue) {
  const GemmProblem &p = layers.front().problem;
  const GemmLayout &layout = p.layout;
  size_t threads = engine.pool.getCount(), weights = 0;
  for (const GemmLayer &layer : layers) {
    panels += layer.countPanels();
    weights += layer.countPanels() * layer.problem.layout.panelBytes;
  }
  if (weights * countPixels(p) < minParallelProducts)
    threads = 1;
  bool isLines = layout.rowsOfTile == 1;
  // Threads that share a block would each gather all of it.
  bool hasBlocksForAll =
      threads == 1 || layout.rows >= threads * (isLines ? 2 : minRowsOfBlock);
  runsEpilogue = hasEpilogue && hasBlocksForAll && layout.pixelsOfRow != 0;
  resultBytesOfPixel =
      runsEpilogue ? p.outChannels * (p.hasFloatResult ? sizeof(float) : 1) : 0;
  size_t resultBytesOfRow = layout.pixelsOfRow * resultBytesOfPixel;

  // Each block reads all the weights, so large ones are worth a large block.
  size_t rowBytes =
      layout.rowStride + (weights < layout.bytesOfBlock ? resultBytesOfRow : 0);
  size_t most = isLines ? 1
                        : std::clamp(layout.bytesOfBlock / rowBytes,
                                     minRowsOfBlock, maxRowsOfBlock);
  size_t blocks = divideUp(layout.rows, most);
  if (hasBlocksForAll)
    blocks = roundUp(blocks, threads);
  rowsOfBlock = roundUp(divideUp(layout.rows, blocks), layout.rowsOfTile);
  shares = threads == 1 || runsEpilogue
               ? 1
               : std::min(panels, divideUp(tasksOfThread * threads, blocks));
  resultsOffset = getPaddedSize(
      cacheLine + rowsOfBlock * (layout.rowStride + layout.spareBytesOfRow) +
      layout.spareBytes);
  scratchOfThread =
      resultsOffset + getPaddedSize(rowsOfBlock * resultBytesOfRow);
  engine.scratch.reserve(engine.pool.getCount() * scratchOfThread);
}

void Siblings::runTask(void *const *buffers, char *scratch, size_t task,
                       const Epilogue *epilogue) const {
  const GemmLayer &leader = layers.front();
  const GemmLayout &layout = leader.problem.layout;
  size_t first = task / shares * rowsOfBlock, share = task % shares;
  GemmBlock block{buffers[leader.inputBuffer], nullptr, first,
                  std::min(rowsOfBlock, layout.rows - first),
                  scratch + cacheLine};
  if (std::exchange(*reinterpret_cast<size_t *>(scratch), first) != first)
    leader.kernel->gather(leader.problem, block);

  // Kernels count from the result's first pixel, which then lies before the
  // scratch memory.
  size_t firstPixel = first * layout.pixelsOfRow;
  auto *shifted = reinterpret_cast<void *>( // NOLINT(*-no-int-to-ptr)
      reinterpret_cast<uintptr_t>(scratch) + resultsOffset -
      firstPixel * resultBytesOfPixel);
  size_t begin = share * panels / shares, end = (share + 1) * panels / shares,
         passed = 0;
  for (const GemmLayer &layer : layers) {
    block.output = epilogue ? shifted : buffers[layer.outputBuffer];
    size_t next = passed + layer.countPanels();
    size_t low = std::max(begin, passed), high = std::min(end, next);
    for (size_t panel = low; panel < high; ++panel)
      layer.kernel->multiply(layer.problem, block,
                             (runsBackwards ? low + high - 1 - panel : panel) -
                                 passed);
    passed = next;
  }
  if (epilogue)
    epilogue->run(shifted, firstPixel,
                  firstPixel + block.rows * layout.pixelsOfRow);
}

void Siblings::run(void *const *buffers, Engine &engine,
                   const Epilogue *epilogue) const {
  char *scratch = engine.scratch.get();
  for (size_t thread = 0; thread < engine.pool.getCount(); ++thread)
    *reinterpret_cast<size_t *>(scratch + thread * scratchOfThread) = SIZE_MAX;
  engine.pool.forEach(
      divideUp(layers.front().problem.layout.rows, rowsOfBlock) * shares,
      [&](size_t thread, size_t task) {
        runTask(buffers, scratch + thread * scratchOfThread, task, epilogue);
      });
}

namespace {
class Gemms final : public LoadedDelegate {
public:
  Gemms(const StepT &step, const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override;
  size_t countRowsOfEpilogue() const override {
    return groups.front().runsEpilogue
               ? countPixels(groups.front().layers.front().problem)
               : 0;
  }
  void runWithEpilogue(void *const *buffers, const Epilogue &epilogue) override;
  void appendTimings(std::vector<Timing> &timings, double) const override;

private:
  void runGroups(void *const *buffers, const Epilogue *epilogue);
  void runImages(void *const *buffers);

  std::vector<Siblings> groups;
  Engine &engine;
  /// Of a dynamic conv.
  size_t images = 0;
  std::vector<void *> buffersOfImage;
};
} // namespace

Gemms::Gemms(const StepT &step, const SizedDelegate &sized, Engine &engine)
    : engine(engine) {
  size_t index = 0;
  for (const auto &node : sized.delegate.nodes) {
    // A kernel quantizes a dynamic input itself, as it gathers the rows.
    if (node->op == Operator::Convert)
      continue;
    GemmLayer layer(sized, *node,
                    step.chains.empty() ? 0 : step.chains.at(index++),
                    engine.pool);
    // Convs may have other windows.
    auto group =
        std::find_if(groups.begin(), groups.end(), [&](const Siblings &other) {
          return node->windows.empty() &&
                 other.layers.front().kernel->gather == layer.kernel->gather;
        });
    (group == groups.end() ? groups.emplace_back() : *group)
        .layers.push_back(layer);
  }
  if (const GemmLayer &leader = groups.front().layers.front();
      leader.problem.isOneImage) {
    const Shape &shape = sized.shapes[leader.node.inputs[0]];
    images = shape.front();
    buffersOfImage.resize(step.buffers.size());
    engine.image.reserve(getPaddedSize(getByteSize(shape, 1) / images));
  }
  for (Siblings &group : groups)
    group.splitWork(engine, step.has_epilogue && images == 0 &&
                                sized.delegate.nodes.size() <= 2);
}

/// The kernels take one image at a time as a static input.
void Gemms::runImages(void *const *buffers) {
  const GemmLayer &leader = groups.front().layers.front();
  const GemmProblem &first = leader.problem;
  size_t size = first.y.input * first.x.input * first.inChannels;
  std::vector<void *> &own = buffersOfImage;
  for (size_t image = 0; image < images; ++image) {
    own[leader.inputBuffer] = engine.image.get();
    GemmProblem parameters = first;
    leader.quantizeImage(
        static_cast<const float *>(buffers[leader.inputBuffer]) + image * size,
        engine.image.get(), parameters);
    for (Siblings &group : groups) {
      GemmLayer &layer = group.layers.front();
      layer.problem.inputScale = parameters.inputScale;
      layer.problem.inputZero = parameters.inputZero;
      own[layer.outputBuffer] =
          static_cast<float *>(buffers[layer.outputBuffer]) +
          image * countPixels(layer.problem) * layer.problem.outChannels;
    }
    runGroups(own.data(), nullptr);
  }
}

void Gemms::run(void *const *buffers) {
  for (Siblings &group : groups)
    group.time = {};
  images == 0 ? runGroups(buffers, nullptr) : runImages(buffers);
}

void Gemms::runWithEpilogue(void *const *buffers, const Epilogue &epilogue) {
  groups.front().time = {};
  runGroups(buffers, &epilogue);
}

void Gemms::runGroups(void *const *buffers, const Epilogue *epilogue) {
  using Clock = std::chrono::steady_clock;
  auto now = [&] {
    return engine.profiles ? Clock::now() : Clock::time_point();
  };
  bool repeats = std::exchange(engine.lastGemm, this) == this;
  for (Siblings &group : groups) {
    Clock::time_point start = now();
    group.runsBackwards = repeats && !group.runsBackwards;
    group.run(buffers, engine, epilogue);
    group.time += now() - start;
  }
}

void Gemms::appendTimings(std::vector<Timing> &timings, double) const {
  for (const Siblings &group : groups)
    for (const GemmLayer &layer : group.layers)
      timings.push_back(
          {layer.node.layer, EnumNameOperator(layer.node.op), ownEngine, true,
           group.time.count() * static_cast<double>(layer.countPanels()) /
               static_cast<double>(group.panels)});
}

std::unique_ptr<LoadedDelegate>
qopt_runtime::loadGemms(const StepT &step, const SizedDelegate &sized,
                        Engine &engine) {
  return std::make_unique<Gemms>(step, sized, engine);
}
