//===- LoadedDelegate.cpp - A delegate at fixed sizes ---------------------===//

#include "LoadedDelegate.h"
#include "CheckDelegate.h"
#include "Define.h"

#include <algorithm>
#include <chrono>

using namespace qopt_plan;
using namespace qopt_runtime;

LoadedDelegate::LoadedDelegate(const Model &model, const StepT &step,
                               const Sizes &sizes, Engine &engine)
    : delegate(*model.plan.delegates[step.index]), engine(engine),
      addresses(delegate.values.size()) {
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
  }
  if (!hasResult)
    return;
  require(!hasEmptyValue,
          "at these sizes, a tensor within a delegate is empty");
  checkShapes(delegate, shapes);
  split(model, shapes);
  connect(shapes);

  PackedWeights::Session weights(model.packedWeights[step.index]);
  for (Stage &stage : stages) {
    switch (stage.kind) {
    case Stage::Kind::Subgraph:
      stage.subgraph.emplace(model, delegate, stage, shapes, weights, engine);
      break;
    case Stage::Kind::Product:
      stage.product.emplace(model, delegate, *stage.nodes.back(), shapes,
                            weights, engine.pool);
      engine.scratch.reserve(stage.product->getScratchSize());
      break;
    case Stage::Kind::LongMean:
      stage.mean.emplace(delegate, *stage.nodes.back(), shapes);
      if (int32_t data = delegate.values[stage.input]->data; data >= 0)
        stage.constant =
            model.getConstant(data, getByteSize(shapes[stage.input], 1));
    }
  }
  weights.complete();
}

/// A value that is quantized dynamically cannot leave XNNPACK, so each stage
/// that reads one makes it.
void LoadedDelegate::split(const Model &model,
                           const std::vector<Shape> &shapes) {
  struct Quantizer {
    const NodeT *node;
    size_t lastStage;
  };
  std::map<uint32_t, Quantizer> quantizers;
  for (const auto &node : delegate.nodes) {
    uint32_t input = node->inputs.at(0);
    if (isDynamic(*delegate.values.at(node->output))) {
      quantizers[node->output] = {node.get(), 0};
      continue;
    }
    auto found = quantizers.find(input);
    if (found != quantizers.end())
      input = found->second.node->inputs[0];
    Stage::Kind kind = Stage::Kind::Subgraph;
    if (Product::canTake(model, delegate, *node) &&
        delegate.values.at(input)->data < 0)
      kind = Stage::Kind::Product;
    else if (LongMean::isNeeded(delegate, *node, shapes))
      kind = Stage::Kind::LongMean;
    if (kind != Stage::Kind::Subgraph || stages.empty() ||
        stages.back().kind != kind)
      stages.emplace_back();
    Stage &stage = stages.back();
    if (found != quantizers.end() &&
        std::exchange(found->second.lastStage, stages.size()) != stages.size())
      stage.nodes.push_back(found->second.node);
    stage.nodes.push_back(node.get());
    stage.kind = kind;
    stage.input = input;
  }
}

/// Finds the edges of each stage, and memory for those within the delegate.
void LoadedDelegate::connect(const std::vector<Shape> &shapes) {
  constexpr size_t outside = SIZE_MAX;
  std::vector<Lifetime> lifetimes(shapes.size(), {0, outside, 0});
  std::vector<bool> isExternal(shapes.size());
  for (const External &external : delegate.externals)
    isExternal[external.value()] = true;
  for (size_t time = 0; time < stages.size(); ++time) {
    for (const NodeT *node : stages[time].nodes) {
      for (uint32_t input : node->inputs) {
        Lifetime &lifetime = lifetimes.at(input);
        if (delegate.values[input]->data >= 0 || lifetime.first == time)
          continue;
        stages[time].edges[input] = false;
        if (lifetime.first != outside)
          stages[lifetime.first].edges[input] = true;
        lifetime.last = time;
      }
      lifetimes[node->output] = {0, time, time};
      if (isExternal[node->output] ||
          (stages[time].kind != Stage::Kind::Subgraph &&
           node == stages[time].nodes.back()))
        stages[time].edges[node->output] = true;
    }
  }

  for (const Stage &stage : stages)
    for (auto [value, isMade] : stage.edges)
      if (isMade && !isExternal[value])
        lifetimes[value].size =
            getPaddedSize(getByteSize(*delegate.values[value], shapes[value]));
  ArenaLayout layout = layOutArena(lifetimes);
  engine.between.reserve(layout.size);
  for (size_t value = 0; value < lifetimes.size(); ++value)
    if (lifetimes[value].size != 0)
      offsets.emplace_back(value, layout.offsets[value]);
}

void LoadedDelegate::run(void *const *buffers) {
  for (const External &external : delegate.externals)
    addresses[external.value()] = buffers[external.buffer()];
  for (auto [value, offset] : offsets)
    addresses[value] = engine.between.get() + offset;
  using Clock = std::chrono::steady_clock;
  for (Stage &stage : stages) {
    if (stage.subgraph) {
      stage.subgraph->run(addresses);
      continue;
    }
    Clock::time_point start = Clock::now();
    const void *input =
        stage.constant ? stage.constant : addresses[stage.input];
    void *output = addresses[stage.nodes.back()->output];
    if (stage.product)
      stage.product->run(input, output, engine.pool, engine.scratch.get());
    else if (stage.mean)
      stage.mean->run(input, output);
    stage.microseconds =
        std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
}

void LoadedDelegate::appendTimings(std::vector<Timing> &timings) const {
  for (const Stage &stage : stages) {
    auto append = [&](const NodeT *node, double time) {
      timings.push_back({node->layer, EnumNameOperator(node->op), true, time});
    };
    if (!stage.subgraph) {
      append(stage.nodes.back(), stage.microseconds);
      continue;
    }
    std::vector<uint64_t> times = stage.subgraph->getTimes(stage);
    for (size_t i = 0; i < times.size(); ++i)
      append(stage.nodes[i], static_cast<double>(times[i]));
  }
}
