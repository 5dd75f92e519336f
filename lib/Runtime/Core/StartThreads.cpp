//===- StartThreads.cpp - A pool whose threads exist ----------------------===//
//
// pthreadpool does not notice a thread that fails to start, and waits for it
// forever. So the threads start here first, and the linker sends pthreadpool's
// calls of `pthread_create` here, where each takes one of those over.
//
//===----------------------------------------------------------------------===//

#include "ThreadPool.h"

#include <future>
#include <list>
#include <pthread.h>

using namespace qopt_runtime;

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, *-internal-linkage)
extern "C" decltype(pthread_create) __real_pthread_create,
    __wrap_pthread_create;
// NOLINTEND(*-reserved-identifier, *-identifier-naming, *-internal-linkage)

namespace {
struct Job {
  void *(*run)(void *) = nullptr;
  void *argument = nullptr;
};

/// A thread that waits for its job, and ends if it gets none.
class SpareThread {
public:
  SpareThread() {
    auto future = std::make_unique<std::future<Job>>(job.get_future());
    if (int code = __real_pthread_create(&handle, nullptr, wait, future.get()))
      throw std::system_error(code, std::generic_category(),
                              "cannot start this many threads; ask for fewer");
    std::ignore = future.release();
  }
  SpareThread(const SpareThread &) = delete;
  SpareThread &operator=(const SpareThread &) = delete;
  ~SpareThread() {
    if (!isTaken)
      pthread_join(take({}), nullptr);
  }

  pthread_t take(Job given) {
    isTaken = true;
    job.set_value(given);
    return handle;
  }

private:
  static void *wait(void *future) {
    Job job = std::unique_ptr<std::future<Job>>(
                  static_cast<std::future<Job> *>(future))
                  ->get();
    return job.run ? job.run(job.argument) : nullptr;
  }

  std::promise<Job> job;
  pthread_t handle{};
  bool isTaken = false;
};
} // namespace

static thread_local std::list<SpareThread> *spares = nullptr;

// NOLINTNEXTLINE(*-inconsistent-declaration-parameter-name)
int __wrap_pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                          void *(*run)(void *), void *argument) noexcept {
  if (!spares || spares->empty())
    return __real_pthread_create(handle, attributes, run, argument);
  *handle = spares->back().take({run, argument});
  spares->pop_back();
  return 0;
}

pthreadpool_t qopt_runtime::startThreads(size_t count) {
  // The caller is one of the pool's threads.
  std::list<SpareThread> started(count - 1);
  spares = &started;
  pthreadpool_t pool = pthreadpool_create(count);
  spares = nullptr;
  if (!pool)
    throw std::bad_alloc();
  return pool;
}
