//===- Context.h - The state of running a model ---------------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_CONTEXT_H
#define QOPT_LIB_RUNTIME_CORE_CONTEXT_H

#include "Layout.h"
#include "qopt/Runtime/Observer.h"

namespace qopt_runtime {

class Context {
public:
  /// Lays `entry` out for its example sizes, which packs the weights.
  Context(std::shared_ptr<const Model> model, const LoadedEntry &entry,
          size_t threads, bool profiles = false);

  /// Later runs call this entry. The state stays.
  void selectEntry(const std::string &name);

  /// With `owned`, this is `runWithoutCopies`.
  void run(const QoptTensor *inputs, size_t numInputs, QoptTensor *outputs,
           size_t numOutputs, OwnedBytes *owned = nullptr);
  const void *getWrittenInput(size_t index) const;
  void reset();
  std::string readState() const;
  void writeState(std::string_view bytes);
  void setThreads(size_t count);

  std::vector<Observer> observers;
  /// Of the last run, if the context profiles.
  std::vector<Timing> timings;

private:
  /// 0 unless the buffer is state.
  size_t getStateBytes(size_t buffer) const;
  /// Finds or makes the layout for `symbols`, and puts it first.
  Layout &selectLayout(const QoptTensor *inputs);
  void lendBuffers(Layout &layout, const QoptTensor *inputs, OwnedBytes *owned);
  void copyInputs(const QoptTensor *inputs, const Layout &layout);
  void runRegion(uint32_t region, Layout &layout, const QoptTensor *inputs);
  void runStep(const qopt_plan::StepT &step, Layout &layout,
               Layout::Step &laidOut, const QoptTensor *inputs);
  void profileStep(const qopt_plan::StepT &step, Layout &layout,
                   Layout::Step &laidOut, const QoptTensor *inputs);

  std::shared_ptr<const Model> model;
  const LoadedEntry *entry;
  size_t threads;
  /// Whether the first layout holds what a whole run has left.
  bool hasResults = false;
  /// Both only grow, to what the largest sizes so far need.
  Memory arena, scratch;
  /// For the buffers whose sizes depend on the data.
  std::vector<Memory> slots;
  /// For each buffer; empty unless it is state.
  std::vector<Memory> state;
  std::vector<int64_t> symbols;
  /// The checks that this run has made while it copied its inputs.
  std::vector<const qopt_plan::StepT *> passedChecks;
  /// The first of each step's `timings`.
  std::map<const qopt_plan::StepT *, size_t> timedSteps;
  std::unique_ptr<Engine> engine;
  /// The most recently used first.
  std::vector<std::unique_ptr<Layout>> layouts;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_CONTEXT_H
