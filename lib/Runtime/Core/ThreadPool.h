//===- ThreadPool.h - The threads of delegates and kernels ----------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_THREADPOOL_H
#define QOPT_LIB_RUNTIME_CORE_THREADPOOL_H

#include "qopt/Runtime/Internal.h"

#include <memory>
#include <sys/types.h>

namespace qopt_runtime {

/// The caller is one of the threads, and waits only for workers that are in
/// the middle of a task. So a worker that gets no processor holds nobody up.
class ThreadPool {
public:
  /// With 0 `threads`, takes one for each processor that the process may use.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;

  /// Whether this is a forked copy, whose workers do not exist.
  bool isOrphaned() const;

  size_t getCount() const { return count; }

  /// Calls `run` with the number of a thread, and that of each task. It must
  /// not throw.
  template <typename Run>
  void forEach(size_t tasks, Run run) const {
    runTasks(tasks, &run, [](void *job, size_t thread, size_t task) {
      (*static_cast<Run *>(job))(thread, task);
    });
  }

  /// Gives no thread fewer than `grain` tasks at a time.
  void runKernel(Kernel kernel, void *const *buffers, const int64_t *symbols,
                 size_t tasks, size_t grain) const;

  /// Puts the workers to sleep. They would otherwise spin for a while, at the
  /// cost of whatever the program does next.
  void rest() const;

private:
  using Task = void (*)(void *job, size_t thread, size_t task);
  struct Workers;

  void runTasks(size_t tasks, void *job, Task task) const;

  size_t count;
  /// Null when there is one thread.
  std::unique_ptr<Workers> workers;
  pid_t owner;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_THREADPOOL_H
