//===- Runtime.cpp - The C API that runs saved models ---------------------===//

#include "qopt/Runtime/Runtime.h"

#include "Context.h"

#include <array>
#include <cstdio>

using namespace qopt_runtime;

struct QoptModel {
  explicit QoptModel(std::shared_ptr<const Model> model)
      : shared(std::move(model)), entry(&shared->entries.front()) {}

  std::shared_ptr<const Model> shared;
  const LoadedEntry *entry;
};

struct QoptContext : Context {
  using Context::Context;
};

/// Of fixed size, so that reporting a lack of memory needs none.
static thread_local std::array<char, 1024> lastError;

/// Returns what `action` does, or null or false if it throws.
template <typename Action>
static auto guard(Action action) noexcept -> decltype(action()) {
  try {
    return action();
  } catch (const std::bad_alloc &) {
    std::snprintf(lastError.data(), lastError.size(), "out of memory");
  } catch (const std::out_of_range &) {
    std::snprintf(lastError.data(), lastError.size(),
                  "the plan has a malformed delegate");
  } catch (const std::exception &error) {
    std::snprintf(lastError.data(), lastError.size(), "%s", error.what());
  }
  return {};
}

const char *qoptLastError() { return lastError.data(); }

template <typename T>
static T &unlessNull(T *pointer, const char *message) {
  require(pointer != nullptr, message);
  return *pointer;
}

static const std::shared_ptr<const Model> &unwrap(const QoptModel *model) {
  return unlessNull(model, "the model is null").shared;
}

static const LoadedEntry &getEntry(const QoptModel *model) {
  return *unlessNull(model, "the model is null").entry;
}

static Context &unwrap(QoptContext *context) {
  return unlessNull(context, "the context is null");
}

const char *qoptTypeName(QoptType type) {
  static constexpr std::array<const char *, 9> names{
      "float32", "float16", "float64", "bool", "int8",
      "int16",   "int32",   "int64",   "uint8"};
  return static_cast<size_t>(type) < names.size() ? names[type] : nullptr;
}

size_t qoptByteSize(const QoptTensor *tensor) {
  if (!tensor || (tensor->rank != 0 && !tensor->shape))
    return 0;
  size_t bytes = getElementSize(tensor->type);
  for (size_t dim = 0; dim < tensor->rank; ++dim)
    bytes *= std::max<int64_t>(tensor->shape[dim], 0);
  return bytes;
}

QoptModel *qoptModelLoad(const char *folder) {
  ForkDelay delay;
  return guard([&] {
    require(folder != nullptr, "the folder is null");
    return new QoptModel{loadModel(folder)};
  });
}

QoptModel *qoptModelEntry(const QoptModel *model, const char *name) {
  return guard([&] {
    require(name != nullptr, "the name is null");
    auto view = std::make_unique<QoptModel>(unwrap(model));
    view->entry = &view->shared->getEntry(name);
    return view.release();
  });
}

const char *qoptEntryName(const QoptModel *model, size_t index) {
  return guard([&] {
    const auto &entries = unwrap(model)->entries;
    require(index < entries.size(), "there is no entry with this index");
    return entries[index].plan.name.c_str();
  });
}

void qoptModelFree(QoptModel *model) { delete model; }

size_t qoptNumInputs(const QoptModel *model) {
  return guard([&] { return getEntry(model).inputs.size(); });
}

size_t qoptNumOutputs(const QoptModel *model) {
  return guard([&] { return getEntry(model).outputs.size(); });
}

const QoptTensor *qoptGetInput(const QoptModel *model, size_t index) {
  return guard([&] {
    require(index < getEntry(model).inputs.size(),
            "there is no input with this index");
    return &getEntry(model).inputs[index];
  });
}

const QoptTensor *qoptGetOutput(const QoptModel *model, size_t index) {
  return guard([&] {
    require(index < getEntry(model).outputs.size(),
            "there is no output with this index");
    return &getEntry(model).outputs[index];
  });
}

bool qoptWritesInput(const QoptModel *model, size_t index) {
  return guard(
      [&] { return getEntry(model).findWrittenInput(index) != nullptr; });
}

QoptContext *qoptContextCreate(const QoptModel *model, size_t threads) {
  ForkDelay delay;
  return guard(
      [&] { return new QoptContext(unwrap(model), getEntry(model), threads); });
}

void qoptContextFree(QoptContext *context) { delete context; }

bool qoptSelectEntry(QoptContext *context, const char *name) {
  return guard([&] {
    require(name != nullptr, "the name is null");
    unwrap(context).selectEntry(name);
    return true;
  });
}

bool qoptSetThreads(QoptContext *context, size_t threads) {
  ForkDelay delay;
  return guard([&] {
    unwrap(context).setThreads(threads);
    return true;
  });
}

bool qoptRun(QoptContext *context, const QoptTensor *inputs, size_t numInputs,
             QoptTensor *outputs, size_t numOutputs) {
  return runWithoutCopies(context, inputs, numInputs, outputs, numOutputs,
                          /*owned=*/nullptr);
}

const void *qoptGetWrittenInput(const QoptContext *context, size_t index) {
  return guard([&] {
    return unlessNull(context, "the context is null").getWrittenInput(index);
  });
}

bool qoptReset(QoptContext *context) {
  ForkDelay delay;
  return guard([&] {
    unwrap(context).reset();
    return true;
  });
}

//===----------------------------------------------------------------------===//
// For the compiler
//===----------------------------------------------------------------------===//

QoptModel *qopt_runtime::createModel(std::string_view plan,
                                     const std::vector<const void *> &constants,
                                     const std::vector<Kernel> &kernels) {
  return guard([&] {
    return new QoptModel{std::make_shared<Model>(plan, constants, kernels)};
  });
}

bool qopt_runtime::runWithoutCopies(QoptContext *context,
                                    const QoptTensor *inputs, size_t numInputs,
                                    QoptTensor *outputs, size_t numOutputs,
                                    OwnedBytes *owned) {
  return guard([&] {
    unwrap(context).run(inputs, numInputs, outputs, numOutputs, owned);
    return true;
  });
}

const Observation *qopt_runtime::getObservation(const QoptContext *context,
                                                size_t index) {
  return index < context->observers.size() ? &context->observers[index]
                                           : nullptr;
}

bool qopt_runtime::profile(const QoptModel *model, size_t threads,
                           const QoptTensor *inputs, size_t numInputs,
                           size_t runs, bool (*isInterrupted)(),
                           std::vector<Timing> &result) {
  return guard([&] {
    Context context(unwrap(model), getEntry(model), threads, /*profiles=*/true);
    std::vector<QoptTensor> outputs(qoptNumOutputs(model));
    // The first run only warms the caches.
    for (size_t run = 0; run <= runs; ++run) {
      require(!isInterrupted(), "interrupted");
      context.reset();
      context.run(inputs, numInputs, outputs.data(), outputs.size());
      if (run == 0)
        result = context.timings;
      for (size_t i = 0; i < result.size(); ++i)
        result[i].microseconds =
            run == 0 ? 0
                     : result[i].microseconds +
                           context.timings[i].microseconds / runs;
    }
    return true;
  });
}

std::map<std::string, const char *>
qopt_runtime::listEngines(const QoptModel *model) {
  // The transposes and conversions around a layer have its name too.
  std::map<std::string, const char *> engines;
  const qopt_plan::PlanT &plan = model->shared->plan;
  for (const auto &region : plan.regions) {
    for (const auto &step : region->steps) {
      for (const std::string &layer : step->fused_layers)
        engines.try_emplace(layer, generatedEngine);
      bool isOwn = runsOwnKernel(*model->shared, *step);
      if (!runsDelegate(*step)) {
        if (isOwn)
          engines[step->layer] = ownEngine;
        continue;
      }
      for (const auto &node : plan.delegates[step->index]->nodes)
        if (const char *&engine = engines[node->layer]; engine != ownEngine)
          engine = isOwn ? ownEngine : xnnpackEngine;
    }
  }
  for (const std::string &layer : plan.inlined_layers)
    engines.try_emplace(layer, generatedEngine);
  return engines;
}

bool qopt_runtime::hasState(const QoptModel *model) {
  const auto &buffers = model->shared->plan.buffers;
  return std::any_of(buffers.begin(), buffers.end(), [](const auto &buffer) {
    return buffer.space() == qopt_plan::Space::State ||
           buffer.space() == qopt_plan::Space::ZeroState;
  });
}

bool qopt_runtime::remembersRuns(const QoptModel *model) {
  return hasState(model) || !model->shared->plan.observers.empty();
}

bool qopt_runtime::readState(QoptContext *context, std::string &bytes) {
  return guard([&] {
    bytes = unwrap(context).readState();
    return true;
  });
}

bool qopt_runtime::writeState(QoptContext *context, std::string_view bytes) {
  return guard([&] {
    unwrap(context).writeState(bytes);
    return true;
  });
}

std::map<std::string, std::string_view>
qopt_runtime::listFiles(const QoptModel *model) {
  return model->shared->listFiles();
}

std::vector<DynamicSize>
qopt_runtime::listDynamicSizes(const QoptModel *model) {
  std::vector<DynamicSize> sizes;
  for (const auto &symbol : model->entry->plan.symbols)
    if (symbol->factor != 0)
      sizes.push_back({symbol->name, symbol->min, symbol->max});
  return sizes;
}

bool qopt_runtime::getExampleShapes(const QoptModel *model,
                                    std::vector<Shape> &shapes) {
  return guard([&] {
    const LoadedEntry &entry = getEntry(model);
    Sizes sizes(*model->shared, entry, entry.getExampleSymbols());
    for (const auto &input : entry.plan.inputs)
      shapes.push_back(sizes.getShape(input->shape));
    return true;
  });
}

const char *qopt_runtime::getTarget(const QoptModel *model) {
  return model->shared->target->name;
}

size_t qopt_runtime::countPackedWeights(const QoptModel *model) {
  std::scoped_lock lock(model->shared->packedWeights.mutex);
  return model->shared->packedWeights.getCount();
}

std::string_view qopt_runtime::getNotes(const QoptModel *model) {
  return model->shared->notes;
}

size_t qopt_runtime::getSize(const QoptModel *model) {
  return model->shared->size;
}
