//===- Session.cpp - A model and a context that threads share -------------===//

#include "qopt/Runtime/Session.h"

using namespace qopt_runtime;

bool Session::load(const std::string &folder, size_t threads,
                   const std::string &entry) {
  decltype(model) whole(qoptModelLoad(folder.c_str()), qoptModelFree);
  return start(whole && !entry.empty()
                   ? qoptModelEntry(whole.get(), entry.c_str())
                   : whole.release(),
               threads);
}

bool Session::start(QoptModel *opened, size_t threads) {
  if (!opened)
    return false;
  model.reset(opened);
  for (size_t i = 0; i < qoptNumInputs(opened); ++i)
    if (qoptWritesInput(opened, i))
      writtenInputs.push_back(i);
  numThreads = threads;
  context.reset(qoptContextCreate(opened, threads));
  return context != nullptr;
}

std::vector<QoptTensor> Session::getInputs() const {
  std::vector<QoptTensor> inputs(qoptNumInputs(model.get()));
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = *qoptGetInput(model.get(), i);
  return inputs;
}

std::vector<QoptTensor> Session::getOutputs() const {
  std::vector<QoptTensor> outputs(qoptNumOutputs(model.get()));
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = *qoptGetOutput(model.get(), i);
  return outputs;
}

bool Session::run(
    const QoptTensor *inputs, size_t numInputs,
    const std::function<void(const std::vector<QoptTensor> &)> &consume) {
  Turn turn = takeTurn();
  std::vector<QoptTensor> results(qoptNumOutputs(model.get()));
  if (!qoptRun(context.get(), inputs, numInputs, results.data(),
               results.size()))
    return false;
  ++numRuns;
  for (size_t index : writtenInputs)
    results.emplace_back(inputs[index]).data =
        qoptGetWrittenInput(context.get(), index);
  consume(results);
  return true;
}

bool Session::restart() {
  Turn turn = takeTurn();
  QoptContext *fresh = qoptContextCreate(model.get(), numThreads);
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
                      bool (*isInterrupted)(),
                      std::vector<Timing> &result) const {
  return qopt_runtime::profile(model.get(), numThreads, inputs, numInputs, runs,
                               isInterrupted, result);
}

uint64_t Session::getNumRuns() const {
  Turn turn = takeTurn();
  return numRuns;
}
