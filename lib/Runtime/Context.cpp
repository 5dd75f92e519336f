//===- Context.cpp - The state of running a model -------------------------===//

#include "Context.h"

#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

static char *allocateArena(size_t size) {
  constexpr size_t cacheLine = 64;
  void *arena = nullptr;
  if (posix_memalign(&arena, cacheLine, size) != 0)
    throw std::bad_alloc();
  return static_cast<char *>(arena);
}

Context::Engine::Engine(const Model &model, size_t threads)
    : pool(threads), workspace(createWorkspace()) {
  for (const auto &delegate : model.plan.delegates)
    subgraphs.emplace_back(*delegate, model, workspace, pool.get());
  pool.rest();
}

Context::Context(const Model &model, size_t threads)
    : model(model), threads(threads),
      arena(allocateArena(model.plan.arena_size), free),

      engine(std::make_unique<Engine>(model, threads)) {
  for (const auto &observer : model.plan.observers)
    observers.emplace_back(observer->rate);
  for (const auto &step : model.plan.steps) {
    std::vector<void *> &addresses = stepBuffers.emplace_back();
    for (const Buffer &buffer : step->buffers)
      addresses.push_back(locate(buffer));
  }
}

void *Context::locate(const Buffer &buffer) const {
  // Steps take one list of buffers, but only ever write to the arena.
  return buffer.space() == Space::Arena
             ? arena.get() + buffer.offset()
             : const_cast<char *>(model.getWeights(buffer));
}

template <typename Index>
static void checkIndices(const IndexCheckT &check, const void *data,
                         size_t size) {
  const auto *indices = static_cast<const Index *>(data);
  for (size_t i = 0; i < size / sizeof(Index); ++i)
    if (indices[i] < check.min || indices[i] > check.max)
      throw std::runtime_error(
          "'" + check.layer + "' got the index " + std::to_string(indices[i]) +
          ", outside its range from " + std::to_string(check.min) + " to " +
          std::to_string(check.max));
}

void Context::runStep(const StepT &step, void *const *buffers) {
  switch (step.action) {
  case Action::RunDelegate:
    return engine->subgraphs[step.index].run(buffers);
  case Action::RunKernel:
    return engine->pool.runKernel(model.kernels[step.index], buffers,
                                  step.tasks);
  case Action::CheckIndices: {
    const IndexCheckT &check = *model.plan.checks[step.index];
    return (check.is_64_bit ? checkIndices<int64_t>
                            : checkIndices<int32_t>)(check, buffers[0],
                                                     step.buffers[0].size());
  }
  case Action::Observe:
    if (!observers[step.index].observe(buffers[0],
                                       step.buffers[0].size() / sizeof(float)))
      throw std::runtime_error(
          "'" + model.plan.observers[step.index]->name +
          "' holds NaN or infinity; check the data, or keep the ops that "
          "make and read it in float");
  }
}

void Context::run(const void *const *inputs, void *const *outputs) {
  if (engine->pool.isOrphaned())
    engine = std::make_unique<Engine>(model, threads);

  // The copies give XNNPACK the padding that it reads past a tensor's end.
  const PlanT &plan = model.plan;
  for (size_t i = 0; i < plan.inputs.size(); ++i)
    if (size_t size = plan.inputs[i].size())
      std::memcpy(locate(plan.inputs[i]), inputs[i], size);
  for (size_t i = 0; i < plan.steps.size(); ++i)
    runStep(*plan.steps[i], stepBuffers[i].data());
  engine->pool.rest();
  for (size_t i = 0; i < plan.outputs.size(); ++i)
    if (size_t size = plan.outputs[i].size())
      std::memcpy(outputs[i], locate(plan.outputs[i]), size);
}

QoptObservation Context::getObservation(size_t index) const {
  require(index < observers.size(), "there is no observer with this index");
  const auto &observer = observers[index];
  return {model.plan.observers[index]->name.c_str(),
          observer.min,
          observer.max,
          observer.rate,
          observer.averageMin,
          observer.averageMax,
          observer.histogram.data()};
}
