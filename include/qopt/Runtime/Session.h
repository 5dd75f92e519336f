//===- Session.h - A model and a context that threads share ---------------===//
//
// This header is not installed, and may change from version to version.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_SESSION_H
#define QOPT_RUNTIME_SESSION_H

#include "qopt/Runtime/Internal.h"

#include <functional>
#include <memory>
#include <mutex>

namespace qopt_runtime {

/// What the Python package and the tools run a model through. A call that
/// returns false has left its reason in `qoptLastError`.
class QOPT_API Session {
public:
  /// With 0 `threads`, it takes one for each processor. An empty `entry` is the
  /// first one.
  bool load(const std::string &folder, size_t threads,
            const std::string &entry);

  const QoptModel *getModel() const { return model.get(); }

  /// Without data, and with -1 for each dynamic size.
  std::vector<QoptTensor> getInputs() const;
  std::vector<QoptTensor> getOutputs() const;
  /// The positions of the inputs that the model changes.
  const std::vector<size_t> &getWrittenInputs() const { return writtenInputs; }

  /// Hands `consume` the outputs and then the new value of each written input,
  /// after which they are gone. Concurrent calls take turns.
  bool run(const QoptTensor *inputs, size_t numInputs,
           const std::function<void(const std::vector<QoptTensor> &)> &consume);

  /// Returns the state to its initial value.
  bool reset();

  /// Also forgets the runs so far, and what the observers saw in them.
  bool restart();

  /// The mean time of each step and node, in runs that leave the state alone.
  bool profile(const QoptTensor *inputs, size_t numInputs, size_t runs,
               bool (*isInterrupted)(), std::vector<Timing> &result) const;

  /// How many runs have succeeded.
  uint64_t getNumRuns() const;

protected:
  /// Takes over `opened`, and fails if that is null.
  bool start(QoptModel *opened, size_t threads);

  /// The right to use the context.
  struct Turn {
    ForkDelay delay;
    std::scoped_lock<std::mutex> lock;
  };
  Turn takeTurn() const { return {{}, std::scoped_lock(mutex)}; }

  /// What must outlive the model, such as its weights.
  std::shared_ptr<void> storage;
  std::unique_ptr<QoptModel, decltype(&qoptModelFree)> model{nullptr,
                                                             qoptModelFree};
  std::unique_ptr<QoptContext, decltype(&qoptContextFree)> context{
      nullptr, qoptContextFree};
  uint64_t numRuns = 0;

private:
  size_t numThreads = 0;
  std::vector<size_t> writtenInputs;
  mutable std::mutex mutex;
};

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_SESSION_H
