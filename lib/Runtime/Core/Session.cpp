//===- Session.cpp - A model and contexts that threads share --------------===//

#include "qopt/Runtime/Session.h"

#include <algorithm>

using namespace qopt_runtime;

/// More calls at a time than this would take memory, and finish no sooner.
static constexpr size_t threadsOfProcessor = 2, minConcurrentCalls = 2;

Session::Turn::Turn(const Session &session) : session(session) {
  std::unique_lock lock(session.mutex);
  session.turnEnded.wait(lock, [&] { return session.freeTurns != 0; });
  --session.freeTurns;
  if (session.idle.empty()) {
    lock.unlock();
    context.reset(qoptContextCreate(session.getModel(), session.numThreads));
    return;
  }
  context = std::move(session.idle.back());
  session.idle.pop_back();
}

Session::Turn::~Turn() {
  std::scoped_lock lock(session.mutex);
  if (context)
    session.idle.push_back(std::move(context));
  ++session.freeTurns;
  session.turnEnded.notify_one();
}

bool Session::openTurns(size_t threads) {
  size_t processors = countProcessors();
  numThreads = threads == 0 ? processors : threads;
  freeTurns = remembersRuns(getModel())
                  ? 1
                  : std::max(threadsOfProcessor * processors / numThreads,
                             minConcurrentCalls);
  idle.reserve(freeTurns);
  return Turn(*this).context != nullptr;
}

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
  return openTurns(threads);
}

bool Session::share(const Session &other) {
  storage = other.storage;
  entries = other.entries;
  return openTurns(other.numThreads);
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
  Turn turn(*this);
  QoptContext *context = turn.context.get();
  if (!context)
    return false;
  std::vector<QoptTensor> results(qoptNumOutputs(getModel(entry)));
  if (owned)
    owned->resize(results.size() + getWrittenInputs(entry).size());
  if ((entries.size() > 1 &&
       !qoptSelectEntry(context, entries[entry].name.c_str())) ||
      !runWithoutCopies(context, inputs, numInputs, results.data(),
                        results.size(), owned ? owned->data() : nullptr))
    return false;
  ++numRuns;
  for (size_t index : getWrittenInputs(entry))
    results.emplace_back(inputs[index]).data =
        qoptGetWrittenInput(context, index);
  consume(results);
  return true;
}

bool Session::restart() {
  Turn turn(*this);
  QoptContext *fresh = qoptContextCreate(getModel(), numThreads);
  if (!fresh)
    return false;
  turn.context.reset(fresh);
  numRuns = 0;
  return true;
}

bool Session::reset() { return qoptReset(Turn(*this).context.get()); }

bool Session::readState(std::string &bytes) const {
  return qopt_runtime::readState(Turn(*this).context.get(), bytes);
}

bool Session::writeState(std::string_view bytes) {
  return qopt_runtime::writeState(Turn(*this).context.get(), bytes);
}

bool Session::profile(const QoptTensor *inputs, size_t numInputs, size_t runs,
                      bool (*isInterrupted)(), std::vector<Timing> &result,
                      size_t entry) const {
  return qopt_runtime::profile(getModel(entry), numThreads, inputs, numInputs,
                               runs, isInterrupted, result);
}
