//===- Session.h - A model and contexts that threads share ----------------===//
//
// This header is not installed, and may change from version to version.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_SESSION_H
#define QOPT_RUNTIME_SESSION_H

#include "qopt/Runtime/Internal.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

namespace qopt_runtime {

/// What the Python package and the tools run a model through. A call that
/// returns false has left its reason in `qoptLastError`.
class QOPT_API Session {
public:
  /// With 0 `threads`, it takes one for each processor. It has the one `entry`,
  /// or if that is empty, all of the model's.
  bool load(const std::string &folder, size_t threads,
            const std::string &entry);
  /// Becomes a session of the same model, with state of its own.
  bool share(const Session &other);

  /// A handle that stands for an entry.
  const QoptModel *getModel(size_t entry = 0) const {
    return entries.at(entry).model.get();
  }
  std::vector<std::string> getEntryNames() const;

  /// Without data, and with -1 for each dynamic size.
  std::vector<QoptTensor> getInputs(size_t entry = 0) const;
  std::vector<QoptTensor> getOutputs(size_t entry = 0) const;
  /// The positions of the inputs that the model changes.
  const std::vector<size_t> &getWrittenInputs(size_t entry = 0) const {
    return entries.at(entry).writtenInputs;
  }

  /// Hands `consume` the outputs and then the new value of each written input,
  /// after which they are gone. With `owned`, this is `runWithoutCopies`.
  /// Concurrent calls take turns if the model remembers its runs.
  bool run(const QoptTensor *inputs, size_t numInputs,
           const std::function<void(const std::vector<QoptTensor> &)> &consume,
           size_t entry = 0, std::vector<OwnedBytes> *owned = nullptr);

  /// Returns the state to its initial value.
  bool reset();

  bool readState(std::string &bytes) const;
  bool writeState(std::string_view bytes);

  /// Also forgets the runs so far, and what the observers saw in them.
  bool restart();

  /// The mean time of each step and node, in runs that leave the state alone.
  bool profile(const QoptTensor *inputs, size_t numInputs, size_t runs,
               bool (*isInterrupted)(), std::vector<Timing> &result,
               size_t entry = 0) const;

  size_t getNumThreads() const { return numThreads; }

  /// How many runs have succeeded.
  uint64_t getNumRuns() const { return numRuns; }

protected:
  /// Takes over `opened`, and fails if that is null. The rest is as for `load`.
  bool start(QoptModel *opened, size_t threads, const std::string &entry = "");

  using OwnedContext = std::unique_ptr<QoptContext, void (*)(QoptContext *)>;

  /// Has a context to itself: an idle one, a new one, or the next to be free.
  /// It is null only if a new one has failed.
  struct Turn {
    explicit Turn(const Session &session);
    ~Turn();
    Turn(const Turn &) = delete;
    Turn &operator=(const Turn &) = delete;

    ForkDelay delay;
    const Session &session;
    OwnedContext context{nullptr, qoptContextFree};
  };

  /// What must outlive the model, such as its weights.
  std::shared_ptr<void> storage;

private:
  struct Entry {
    std::string name;
    std::shared_ptr<QoptModel> model;
    std::vector<size_t> writtenInputs;
  };

  bool addEntry(const QoptModel *whole, const std::string &name);
  bool openTurns(size_t threads);

  std::vector<Entry> entries;
  size_t numThreads = 0;
  std::atomic<uint64_t> numRuns = 0;

  mutable std::mutex mutex;
  mutable std::condition_variable turnEnded;
  /// The last was used last, so its memory is likeliest to be in a cache.
  mutable std::vector<OwnedContext> idle;
  mutable size_t freeTurns = 0;
};

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_SESSION_H
