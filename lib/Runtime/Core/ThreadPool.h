//===- ThreadPool.h - The threads of delegates and kernels ----------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_THREADPOOL_H
#define QOPT_LIB_RUNTIME_CORE_THREADPOOL_H

#include "qopt/Runtime/Internal.h"

#include <pthreadpool.h>
#include <sys/types.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace qopt_runtime {

/// Tells ThreadSanitizer of an order that pthreadpool keeps out of its sight.
struct Handover {
#ifdef __SANITIZE_THREAD__
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

/// `pthreadpool_create`, but it throws if a thread cannot start.
pthreadpool_t startThreads(size_t count);

class ThreadPool {
public:
  /// With 0 `threads`, takes one for each processor that the process may use.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;

  /// Null when there is one thread, the caller's.
  pthreadpool_t get() const { return pool; }

  /// Whether this is a forked copy, whose workers do not exist.
  bool isOrphaned() const;

  size_t getCount() const {
    return pool ? pthreadpool_get_threads_count(pool) : 1;
  }

  /// Calls `run` with the number of a thread, and that of each task.
  template <typename Run>
  void forEach(size_t tasks, Run run) const {
    struct Job {
      Run run;
      Handover start, end;
    } job{run, {}, {}};
    job.start.give();
    pthreadpool_parallelize_1d_with_thread(
        pool,
        [](void *argument, size_t thread, size_t task) {
          auto *job = static_cast<Job *>(argument);
          job->start.take();
          job->run(thread, task);
          job->end.give();
        },
        &job, tasks, /*flags=*/0);
    job.end.take();
  }

  /// Gives no thread fewer than `grain` tasks at a time.
  void runKernel(Kernel kernel, void *const *buffers, const int64_t *symbols,
                 size_t tasks, size_t grain) const;

  /// Puts the workers to sleep. They would otherwise spin for milliseconds, at
  /// the cost of whatever the program does next.
  void rest() const;

private:
  pthreadpool_t pool = nullptr;
  pid_t owner;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_THREADPOOL_H
