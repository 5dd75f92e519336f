//===- Session.cpp - A model and a context that threads share -------------===//

#include "qopt/Runtime/Session.h"

using namespace qopt_runtime;

bool Session::load(const std::string &folder, size_t threads,
                   const std::string &entry) {
  return start(qoptModelLoad(folder.c_str()), threads, entry);
}

bool Session::addEntry(const QoptModel *whole, const std::string &name) {
  QoptModel *model = qoptModelEntry(whole, name.c_str());
  if (!model)
    return false;
  entries.push_back({name, {model, qoptModelFree}, {}});
  for (size_t i = 0; i < qoptNumInputs(model); ++i)
    if (qoptWritesInput(model, i))
      entries.back().writtenInputs.push_back(i);
  return true;
}

bool Session::start(QoptModel *opened, size_t threads,
                    const std::string &entry) {
  std::unique_ptr<QoptModel, decltype(&qoptModelFree)> whole(opened,
                                                             qoptModelFree);
  if (!opened || (!entry.empty() && !addEntry(opened, entry)))
    return false;
  for (size_t i = 0; entry.empty() && qoptEntryName(opened, i); ++i)
    if (!addEntry(opened, qoptEntryName(opened, i)))
      return false;
  numThreads = threads;
  return restart();
}

bool Session::share(const Session &other) {
  storage = other.storage;
  entries = other.entries;
  numThreads = other.numThreads;
  return restart();
}

std::vector<std::string> Session::getEntryNames() const {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Entry &entry : entries)
    names.push_back(entry.name);
  return names;
}

std::vector<QoptTensor> Session::getInputs(size_t entry) const {
  std::vector<QoptTensor> inputs(qoptNumInputs(getModel(entry)));
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = *qoptGetInput(getModel(entry), i);
  return inputs;
}

std::vector<QoptTensor> Session::getOutputs(size_t entry) const {
  std::vector<QoptTensor> outputs(qoptNumOutputs(getModel(entry)));
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = *qoptGetOutput(getModel(entry), i);
  return outputs;
}

bool Session::run(
    const QoptTensor *inputs, size_t numInputs,
    const std::function<void(const std::vector<QoptTensor> &)> &consume,
    size_t entry, std::vector<OwnedBytes> *owned) {
  Turn turn = takeTurn();
  std::vector<QoptTensor> results(qoptNumOutputs(getModel(entry)));
  if (owned)
    owned->resize(results.size() + getWrittenInputs(entry).size());
  if ((entries.size() > 1 &&
       !qoptSelectEntry(context.get(), entries[entry].name.c_str())) ||
      !runWithoutCopies(context.get(), inputs, numInputs, results.data(),
                        results.size(), owned ? owned->data() : nullptr))
    return false;
  ++numRuns;
  for (size_t index : getWrittenInputs(entry))
    results.emplace_back(inputs[index]).data =
        qoptGetWrittenInput(context.get(), index);
  consume(results);
  return true;
}

bool Session::restart() {
  Turn turn = takeTurn();
  QoptContext *fresh = qoptContextCreate(getModel(), numThreads);
  if (!fresh)
    return false;
  context.reset(fresh);
  numRuns = 0;
  return true;
}

bool Session::reset() {
  Turn turn = takeTurn();
  return qoptReset(context.get());
}

bool Session::profile(const QoptTensor *inputs, size_t numInputs, size_t runs,
                      bool (*isInterrupted)(), std::vector<Timing> &result,
                      size_t entry) const {
  return qopt_runtime::profile(getModel(entry), numThreads, inputs, numInputs,
                               runs, isInterrupted, result);
}

uint64_t Session::getNumRuns() const {
  Turn turn = takeTurn();
  return numRuns;
}
