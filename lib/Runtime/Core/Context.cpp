//===- Context.cpp - The state of running a model -------------------------===//

#include "Context.h"
#include "CheckValues.h"

#include <algorithm>
#include <chrono>
#include <cstring>

using namespace qopt_plan;
using namespace qopt_runtime;

/// How many sets of sizes stay ready to run.
static constexpr size_t maxLayouts = 16;
/// What all but the latest may hold together.
static constexpr size_t maxBytesOfOlderLayouts = size_t(32) << 20;

Context::Context(std::shared_ptr<const Model> given, const LoadedEntry &entry,
                 size_t threads, bool profiles)
    : model(std::move(given)), entry(&entry), threads(threads),
      state(model->plan.buffers.size()), symbols(entry.getExampleSymbols()),
      engine(std::make_unique<Engine>(threads, profiles)) {
  ForkDelay delay;
  for (const auto &observer : model->plan.observers)
    observers.emplace_back(observer->name, observer->rate);
  reset();
  selectLayout(nullptr);
  engine->pool.rest();
}

void Context::selectEntry(const std::string &name) {
  entry = &model->getEntry(name);
  hasResults = false;
}

void Context::reset() {
  const PlanT &plan = model->plan;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer &buffer = plan.buffers[i];
    if (buffer.space() != Space::State && buffer.space() != Space::ZeroState)
      continue;
    const Size &size = plan.sizes[buffer.size()];
    require(size.operation() == Operation::Number,
            "the plan has state of a dynamic size");
    size_t bytes = getByteSize({static_cast<size_t>(size.value())}, 1);
    state[i].reserve(getPaddedSize(bytes));
    if (buffer.space() == Space::State)
      std::memcpy(state[i].get(), model->getConstant(buffer.constant(), bytes),
                  bytes);
    else
      std::memset(state[i].get(), 0, bytes);
  }
}

size_t Context::getStateBytes(size_t buffer) const {
  const PlanT &plan = model->plan;
  return state[buffer].get() ? plan.sizes[plan.buffers[buffer].size()].value()
                             : 0;
}

std::string Context::readState() const {
  std::string bytes;
  for (size_t i = 0; i < state.size(); ++i)
    bytes += std::string_view(state[i].get(), getStateBytes(i));
  return bytes;
}

void Context::writeState(std::string_view bytes) {
  size_t total = 0;
  for (size_t i = 0; i < state.size(); ++i)
    total += getStateBytes(i);
  require(bytes.size() == total, "this is the state of another model");
  for (size_t i = 0; i < state.size(); ++i)
    bytes.remove_prefix(bytes.copy(state[i].get(), getStateBytes(i)));
}

void Context::setThreads(size_t count) {
  auto fresh = std::make_unique<Engine>(count, engine->profiles);
  hasResults = false;
  layouts.clear();
  engine = std::move(fresh);
  threads = count;
  engine->pool.rest();
}

Layout &Context::selectLayout(const QoptTensor *inputs) {
  auto found = std::find_if(layouts.begin(), layouts.end(), [&](auto &layout) {
    return &layout->sizes.entry == entry && layout->sizes.areFor(symbols);
  });
  if (found != layouts.end()) {
    (*found)->sizes.checkInputs(inputs);
    std::rotate(layouts.begin(), found, found + 1);
  } else {
    Sizes sizes(*model, *entry, symbols);
    if (inputs)
      sizes.checkInputs(inputs);
    auto sibling =
        std::find_if(layouts.begin(), layouts.end(), [&](auto &layout) {
          return &layout->sizes.entry == entry;
        });
    const Layout *other = sibling == layouts.end() ? nullptr : sibling->get();
    layouts.insert(layouts.begin(),
                   std::make_unique<Layout>(std::move(sizes), *engine, other));
    size_t kept = 1;
    for (size_t bytes = 0; kept < std::min(layouts.size(), maxLayouts); ++kept)
      if (bytes += layouts[kept]->ownBytes; bytes > maxBytesOfOlderLayouts)
        break;
    layouts.resize(kept);
  }

  Layout &layout = *layouts.front();
  arena.reserve(std::max(layout.arenaLayout.size, cacheLine));
  slots.resize(std::max<size_t>(slots.size(), entry->slots.size));
  if (layout.placedAt != arena.get())
    layout.place(arena.get(), state);
  return layout;
}

void Context::runStep(const StepT &step, Layout &layout, Layout::Step &laidOut,
                      const QoptTensor *inputs) {
  void *const *buffers = laidOut.buffers.data();
  size_t count = layout.sizes[step.count];
  const int64_t *known = layout.sizes.getSymbols().data();
  auto holds = [&] { return *static_cast<const char *>(buffers[0]) != 0; };
  switch (step.action) {
  case Action::RunDelegate:
  case Action::RunGemm:
  case Action::RunMean:
    if (laidOut.epilogue)
      return laidOut.delegate->runWithEpilogue(
          buffers, {model->kernels[laidOut.epilogue->index],
                    (&laidOut + 1)->buffers, known});
    return laidOut.delegate ? laidOut.delegate->run(buffers) : void();
  case Action::If:
    return runRegion(step.regions[holds() ? 0 : 1], layout, inputs);
  case Action::While:
    while (runRegion(step.regions[0], layout, inputs), holds())
      runRegion(step.regions[1], layout, inputs);
    return;
  case Action::RunKernel:
    return engine->pool.runKernel(model->kernels[step.index], buffers, known,
                                  count, step.grain);
  case Action::SetSize:
    return layout.sizes.setSymbol(
        step.index, *static_cast<const int64_t *>(buffers[0]), step.layer);
  case Action::Attend:
    return attend(*laidOut.attention, buffers, engine->pool, scratch);
  case Action::Convolve:
    return laidOut.conv
               ? convolve(*laidOut.conv, buffers, engine->pool, scratch)
               : void();
  case Action::CheckIndices: {
    const IndexCheckT &check = *model->plan.checks[step.index];
    return checkIndices(check, step.layer, buffers[0], count,
                        static_cast<int64_t>(layout.sizes[check.limit]));
  }
  case Action::CheckRange:
    if (std::count(passedChecks.begin(), passedChecks.end(), &step))
      return;
    return checkRange(*entry, *model->plan.range_checks[step.index], step.layer,
                      buffers[0], count, inputs);
  case Action::Observe:
    if (!observers[step.index].observe(
            static_cast<const float *>(buffers[0]), count, step.channels,
            layout.sizes[step.channel_run],
            model->plan.observers[step.index]->is_optional))
      throw std::runtime_error(
          "'" + observers[step.index].name +
          "' holds NaN or infinity; check the data, or keep the ops "
          "that make and read it in float");
  }
}

void Context::profileStep(const StepT &step, Layout &layout,
                          Layout::Step &laidOut, const QoptTensor *inputs) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  runStep(step, layout, laidOut, inputs);
  std::chrono::duration<double, std::micro> time = Clock::now() - start;
  // The steps within its regions have their own times.
  if (!step.regions.empty() || (runsDelegate(step) && !laidOut.delegate))
    return;
  size_t end = timings.size();
  bool isGenerated = step.action == Action::RunKernel;
  if (laidOut.delegate)
    laidOut.delegate->appendTimings(timings, time.count());
  else
    timings.push_back(
        {step.layer,
         isGenerated                       ? "Kernel"
         : step.action == Action::Attend   ? "Attention"
         : step.action == Action::Convolve ? "Convolution"
                                           : EnumNameAction(step.action),
         isGenerated ? generatedEngine : ownEngine, false, time.count()});

  // The iterations of a loop add up.
  auto [first, isNew] = timedSteps.try_emplace(&step, end);
  if (isNew)
    return;
  for (size_t i = end; i < timings.size(); ++i)
    timings[first->second + i - end].microseconds += timings[i].microseconds;
  timings.resize(end);
}

void Context::runRegion(uint32_t region, Layout &layout,
                        const QoptTensor *inputs) {
  const auto &steps = model->plan.regions[region]->steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    Layout::Step &laidOut = layout.regions[region][i];
    if (laidOut.floats)
      layout.refresh(region, i, *engine, slots);
    if (laidOut.epilogue)
      layout.refresh(region, i + 1, *engine, slots);
    (this->*(engine->profiles ? &Context::profileStep : &Context::runStep))(
        *steps[i], layout, laidOut, inputs);
    i += laidOut.epilogue != nullptr;
  }
}

/// Whether the padding that kernels read past an input lies in its last page.
static bool canReadPast(const QoptTensor &input) {
#ifdef __SANITIZE_ADDRESS__
  return false;
#else
  constexpr uintptr_t smallestPage = 4096;
  auto start = reinterpret_cast<uintptr_t>(input.data);
  return start % getElementSize(input.type) == 0 &&
         (start + qoptByteSize(&input) - 1) % smallestPage <
             smallestPage - static_cast<uintptr_t>(Padding::Bytes);
#endif
}

/// Without `owned`, takes back what an earlier run has lent.
void Context::lendBuffers(Layout &layout, const QoptTensor *inputs,
                          OwnedBytes *owned) {
  const EntryT &plan = entry->plan;
  for (const auto *tensors : {&plan.inputs, &plan.outputs})
    for (const auto &tensor : *tensors)
      if (layout.mayLend(tensor->buffer))
        layout.addresses[tensor->buffer] = layout.getHome(tensor->buffer);
  // The tensor must be all of its buffer, and the first to ask for it.
  auto isFree = [&](uint32_t buffer, const QoptTensor &tensor) {
    return owned && layout.mayLend(buffer) &&
           layout.addresses[buffer] == layout.getHome(buffer) &&
           layout.sizes[model->plan.buffers[buffer].size()] ==
               qoptByteSize(&tensor);
  };
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    QoptTensor output = entry->outputs[i];
    output.shape = layout.outputShapes[i].data();
    if (!isFree(plan.outputs[i]->buffer, output))
      continue;
    // An aligned block would come from the system in each run, page by page.
    size_t bytes = getPaddedSize(qoptByteSize(&output)),
           room = bytes + cacheLine;
    owned[i].reset(std::malloc(room));
    void *start = owned[i].get();
    if (!start)
      throw std::bad_alloc();
    layout.addresses[plan.outputs[i]->buffer] =
        std::align(cacheLine, bytes, start, room);
  }
  for (size_t i = 0; i < plan.inputs.size(); ++i)
    if (const TensorT &input = *plan.inputs[i];
        input.is_only_read && isFree(input.buffer, inputs[i]) &&
        canReadPast(inputs[i]))
      layout.addresses[input.buffer] = const_cast<void *>(inputs[i].data);
}

/// The copies give XNNPACK the padding that it reads past a tensor's end.
void Context::copyInputs(const QoptTensor *inputs, const Layout &layout) {
  const EntryT &plan = entry->plan;
  passedChecks.clear();
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    void *copy = layout.addresses[plan.inputs[i]->buffer];
    size_t bytes = qoptByteSize(&inputs[i]);
    if (copy == inputs[i].data)
      continue;
    if (const StepT *check = entry->inputChecks[i]) {
      if (copyAndCheckRange(*model->plan.range_checks[check->index], copy,
                            inputs[i].data, bytes / sizeof(float)))
        passedChecks.push_back(check);
    } else if (bytes != 0) {
      std::memcpy(copy, inputs[i].data, bytes);
    }
  }
}

void Context::run(const QoptTensor *inputs, size_t numInputs,
                  QoptTensor *outputs, size_t numOutputs, OwnedBytes *owned) {
  ForkDelay delay;
  const EntryT &plan = entry->plan;
  hasResults = false;
  bindSymbols(*model, *entry, inputs, numInputs, symbols);
  if (numOutputs != plan.outputs.size() || (numOutputs && !outputs))
    throw std::runtime_error("the model needs room for " +
                             std::to_string(plan.outputs.size()) +
                             " output(s)");
  for (size_t i = 0; i < numInputs; ++i) {
    require(inputs[i].data || qoptByteSize(&inputs[i]) == 0,
            "an input's data are null");
    auto holdsInput = [&](const Memory &memory) {
      return memory.contains(inputs[i].data);
    };
    require(!holdsInput(arena) &&
                std::none_of(slots.begin(), slots.end(), holdsInput),
            "an input is an output of this context, which the run would "
            "overwrite; copy it first");
  }
  if (engine->pool.isOrphaned())
    setThreads(threads);

  // Workers that are left awake would spin, after an error too.
  std::unique_ptr<ThreadPool, void (*)(ThreadPool *)> rester(
      &engine->pool, [](ThreadPool *pool) { pool->rest(); });
  Layout &layout = selectLayout(inputs);
  lendBuffers(layout, inputs, owned);
  copyInputs(inputs, layout);
  timings.clear();
  timedSteps.clear();
  for (Observer &observer : observers)
    observer.beginRun();
  runRegion(plan.body, layout, inputs);
  for (Observer &observer : observers)
    observer.commitRun();
  hasResults = true;
  for (size_t i = 0; i < numOutputs; ++i) {
    layout.refreshOutput(i, slots);
    outputs[i] = entry->outputs[i];
    outputs[i].shape = layout.outputShapes[i].data();
    outputs[i].data = layout.addresses[plan.outputs[i]->buffer];
  }
}

const void *Context::getWrittenInput(size_t index) const {
  const WrittenInput *written = entry->findWrittenInput(index);
  require(written != nullptr, "the model does not write to this input");
  require(hasResults, "the context's last call was no run that succeeded");
  return layouts.front()->addresses[written->buffer()];
}
