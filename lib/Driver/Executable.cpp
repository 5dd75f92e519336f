//===- Executable.cpp - A model, compiled to run in this process ----------===//

#include "qopt/Driver/Executable.h"

#include "Jit.h"

#include "qopt/Support/Error.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

llvm::Error qopt::checkRuntime(bool succeeded) {
  return succeeded ? llvm::Error::success()
                   : llvm::createStringError(Twine(qoptLastError()));
}

llvm::Expected<std::unique_ptr<Executable>>
Executable::compile(ModuleOp module, CompileMode mode, size_t threads,
                    StringRef entry) {
  llvm::Expected<Artifact> compiled = qopt::compile(
      module, mode, SmallVector<std::string>(!entry.empty(), entry.str()));
  if (!compiled)
    return compiled.takeError();
  auto held = std::make_shared<std::pair<Artifact, LoadedKernels>>(
      std::move(*compiled), LoadedKernels());
  auto &[artifact, kernels] = *held;
  if (llvm::Error error = loadKernels(artifact).moveInto(kernels))
    return error;
  artifact.weights.finish(/*borrows=*/mode == CompileMode::Calibrate);
  std::vector<const void *> constants;
  for (const WeightTable::Entry &constant : artifact.weights.getEntries())
    constants.push_back(constant.bytes.data());

  auto result = std::make_unique<Executable>();
  result->storage = held;
  result->artifact = &artifact;
  result->digests = ModelDigests::getRecorded(module);
  if (!result->start(qopt_runtime::createModel(artifact.getPlan(), constants,
                                               kernels.entries),
                     threads))
    return makeError("cannot load the model: {0}", qoptLastError());
  return result;
}

llvm::Error Executable::save(StringRef folder, StringRef cpu,
                             StringRef notes) const {
  llvm::Expected<Target> target = getTargetForCPU(cpu);
  if (!target)
    return makeError("cannot save the model in '{0}': {1}", folder,
                     llvm::toString(target.takeError()));
  return artifact->save(folder, *target, notes);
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

void qopt::addObservation(Statistics &statistics,
                          const qopt_runtime::Observation &seen) {
  ValueStatistics value{seen.min, seen.max,          {},
                        {},       getChannels(seen), seen.channelCount};
  if (seen.rate != 0)
    value.average = {seen.rate, seen.averageMin, seen.averageMax};
  for (auto [octave, counts] : llvm::enumerate(seen.histogram))
    for (auto [bin, count] : llvm::enumerate(counts))
      if (count != 0)
        value.histogram.emplace_hint(value.histogram.end(),
                                     octave * qopt_runtime::binsOfOctave + bin,
                                     count);
  if (!value.histogram.empty())
    statistics.values[seen.name] = std::move(value);
}

Statistics Executable::getStatistics() const {
  Turn turn(*this);
  const QoptContext *context = turn.context.get();
  Statistics statistics{digests, getNumRuns(), {}};
  for (size_t i = 0; context && qopt_runtime::getObservation(context, i); ++i)
    addObservation(statistics, *qopt_runtime::getObservation(context, i));
  return statistics;
}
