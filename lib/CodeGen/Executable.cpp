//===- Executable.cpp - A model, compiled to run in this process ----------===//

#include "qopt/CodeGen/Executable.h"

#include "Kernels.h"
#include "SaveModel.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include <cmath>
#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

struct Executable::Loaded {
  llvm::Error generate(func::FuncOp entry, bool borrowsWeights);
  llvm::Error start(size_t count);

  /// Empty in a model that was loaded from a folder.
  Program program;
  std::string bitcode;
  LoadedKernels kernels;
  size_t threads = 0;
  std::unique_ptr<QoptModel, decltype(&qoptModelFree)> model{nullptr,
                                                             qoptModelFree};
  std::unique_ptr<QoptContext, decltype(&qoptContextFree)> context{
      nullptr, qoptContextFree};
  std::mutex mutex;
  uint64_t runs = 0;

  /// The right to use the context.
  struct Turn {
    qopt_runtime::ForkDelay delay;
    std::scoped_lock<std::mutex> lock;
  };
  Turn takeTurn() { return {{}, std::scoped_lock(mutex)}; }
};

static llvm::Error checkRuntime(bool succeeded) {
  return succeeded ? llvm::Error::success()
                   : llvm::createStringError(Twine(qoptLastError()));
}

llvm::Error Executable::Loaded::generate(func::FuncOp entry,
                                         bool borrowsWeights) {
  if (llvm::Error error = writePlan(entry).moveInto(program))
    return error;
  if (!program.kernels.empty()) {
    size_t numSymbols =
        nn::getSymbols(entry->getParentOfType<ModuleOp>()).size();
    if (llvm::Error error =
            translateKernels(std::exchange(program.kernels, {}), numSymbols)
                .moveInto(bitcode))
      return error;
    auto object = compileKernels(bitcode, qopt_runtime::getProcessorLevel());
    if (!object)
      return object.takeError();
    if (llvm::Error error = loadKernels(*object).moveInto(kernels))
      return error;
  }

  program.weights.finish(borrowsWeights);
  std::vector<const void *> constants;
  for (const WeightTable::Entry &constant : program.weights.getEntries())
    constants.push_back(constant.bytes.data());
  model.reset(qopt_runtime::createModel(
      {reinterpret_cast<const char *>(program.plan.data()),
       program.plan.size()},
      constants, kernels.entries));
  return checkRuntime(model != nullptr);
}

llvm::Error Executable::Loaded::start(size_t count) {
  context.reset(qoptContextCreate(model.get(), threads = count));
  return context ? llvm::Error::success()
                 : makeError("cannot load the model: {0}", qoptLastError());
}

/// Makes the other functions private, so that they are inlined or dropped.
static llvm::Expected<func::FuncOp> selectEntry(ModuleOp module) {
  auto candidates = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](auto op) { return op.isPublic(); });
  func::FuncOp entry = candidates.size() == 1
                           ? candidates.front()
                           : module.lookupSymbol<func::FuncOp>("main");
  if (!entry || entry.isExternal())
    return makeError(
        "the module needs one public function, or one named @main");
  for (func::FuncOp function : candidates)
    function.setPrivate();
  entry.setPublic();
  return entry;
}

Executable::Executable() : loaded(std::make_unique<Loaded>()) {}
Executable::~Executable() = default;

llvm::Expected<std::unique_ptr<Executable>>
Executable::compile(ModuleOp module, Mode mode, size_t threads) {
  OwningOpRef<ModuleOp> copy = module.clone();
  llvm::Expected<func::FuncOp> entry = selectEntry(*copy);
  if (!entry)
    return entry.takeError();
  if (llvm::Error error = runPasses(*copy, [&](OpPassManager &pm) {
        if (quant_pattern::hasObservers(module))
          buildFloatPipeline(pm, /*observe=*/mode == Mode::Calibrate);
        if (mode != Mode::Reference)
          return buildLowerToPlanPipeline(pm);
        buildReferencePipeline(pm);
        pm.addPass(createConvertLinalgToPlan());
      }))
    return error;

  std::unique_ptr<Executable> result(new Executable());
  result->digests = ModelDigests::getRecorded(module);
  if (auto error = result->loaded->generate(*entry, mode == Mode::Calibrate))
    return error;
  if (auto error = result->loaded->start(threads))
    return error;
  return result;
}

llvm::Expected<std::unique_ptr<Executable>> Executable::load(StringRef folder,
                                                             size_t threads) {
  std::unique_ptr<Executable> result(new Executable());
  result->loaded->model.reset(qoptModelLoad(folder.str().c_str()));
  if (auto error = checkRuntime(result->loaded->model != nullptr))
    return error;
  if (auto error = result->loaded->start(threads))
    return error;
  return result;
}

llvm::Error Executable::save(StringRef folder, StringRef cpu,
                             StringRef notes) const {
  if (loaded->program.plan.size() == 0)
    return makeError("a loaded model cannot be saved again; copy its folder");
  return saveModel(folder, loaded->program, loaded->bitcode, cpu, notes);
}

StringRef Executable::getNotes() const {
  return qopt_runtime::getNotes(loaded->model.get());
}

SmallVector<QoptTensor> Executable::getInputs() const {
  const QoptModel *model = loaded->model.get();
  return llvm::map_to_vector(llvm::seq(qoptNumInputs(model)),
                             [&](size_t i) { return *qoptGetInput(model, i); });
}

SmallVector<QoptTensor> Executable::getOutputs() const {
  const QoptModel *model = loaded->model.get();
  return llvm::map_to_vector(llvm::seq(qoptNumOutputs(model)), [&](size_t i) {
    return *qoptGetOutput(model, i);
  });
}

SmallVector<size_t> Executable::getWrittenInputs() const {
  const QoptModel *model = loaded->model.get();
  return llvm::filter_to_vector(llvm::seq(qoptNumInputs(model)), [&](size_t i) {
    return qoptWritesInput(model, i);
  });
}

size_t Executable::getSize() const {
  return qopt_runtime::getSize(loaded->model.get());
}

llvm::Error
Executable::run(ArrayRef<QoptTensor> inputs,
                function_ref<llvm::Error(ArrayRef<QoptTensor>)> consume) {
  Loaded::Turn turn = loaded->takeTurn();
  SmallVector<QoptTensor, 8> outputs(qoptNumOutputs(loaded->model.get()));
  if (auto error =
          checkRuntime(qoptRun(loaded->context.get(), inputs.data(),
                               inputs.size(), outputs.data(), outputs.size())))
    return error;
  ++loaded->runs;
  for (size_t index : getWrittenInputs())
    outputs.emplace_back(inputs[index]).data =
        qoptGetWrittenInput(loaded->context.get(), index);
  return consume(outputs);
}

llvm::Error Executable::reset() {
  Loaded::Turn turn = loaded->takeTurn();
  return checkRuntime(qoptReset(loaded->context.get()));
}

llvm::Expected<std::vector<qopt_runtime::Timing>>
Executable::profile(ArrayRef<QoptTensor> inputs, size_t runs) const {
  std::vector<qopt_runtime::Timing> timings;
  if (auto error = checkRuntime(qopt_runtime::profile(
          loaded->model.get(), loaded->threads, inputs.data(), inputs.size(),
          runs, isInterrupted, timings)))
    return error;
  return timings;
}

uint64_t Executable::getNumRuns() const {
  Loaded::Turn turn = loaded->takeTurn();
  return loaded->runs;
}

/// None if a square overflows.
static std::vector<ChannelSums>
getChannels(const qopt_runtime::Observation &seen) {
  std::vector<ChannelSums> channels;
  for (auto [min, max, sum, sumOfSquares] : seen.channels) {
    if (!std::isfinite(sumOfSquares))
      return {};
    channels.push_back({min, max, sum, sumOfSquares});
  }
  return channels;
}

Statistics Executable::getStatistics() const {
  Loaded::Turn turn = loaded->takeTurn();
  Statistics statistics{digests, loaded->runs, {}};
  const QoptContext *context = loaded->context.get();
  for (size_t i = 0; qopt_runtime::getObservation(context, i); ++i) {
    const qopt_runtime::Observation &seen =
        *qopt_runtime::getObservation(context, i);
    ValueStatistics value{seen.min, seen.max,          {},
                          {},       getChannels(seen), seen.channelCount};
    if (seen.rate != 0)
      value.average = {seen.rate, seen.averageMin, seen.averageMax};
    for (auto [bin, count] : llvm::enumerate(seen.histogram))
      if (count != 0)
        value.histogram.emplace_hint(value.histogram.end(), bin, count);
    if (!value.histogram.empty())
      statistics.values[seen.name] = std::move(value);
  }
  return statistics;
}
