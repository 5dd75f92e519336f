//===- ThreadPool.cpp - The threads of delegates and kernels --------------===//

#include "ThreadPool.h"

#include "Model.h"

#include <algorithm>
#include <sched.h>
#include <unistd.h>

using namespace qopt_runtime;

static constexpr size_t maxThreads = 1024;
/// More chunks than threads let a thread that is done help a slower one.
static constexpr size_t chunksPerThread = 4;

static size_t countProcessors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0
             ? CPU_COUNT(&allowed)
             : 1;
}

ThreadPool::ThreadPool(size_t threads) : owner(getpid()) {
  require(threads <= maxThreads, "at most 1024 threads are supported");
  if (threads == 0)
    threads = countProcessors();
  if (threads == 1)
    return;
  pool = pthreadpool_create(threads);
  require(pool != nullptr, "cannot start the threads");
}

ThreadPool::~ThreadPool() {
  // Destroying an orphan would wait for its workers forever.
  if (pool && !isOrphaned())
    pthreadpool_destroy(pool);
}

bool ThreadPool::isOrphaned() const { return pool && getpid() != owner; }

void ThreadPool::runKernel(Kernel kernel, void *const *buffers,
                           const int64_t *symbols, size_t tasks,
                           size_t grain) const {
  struct Job {
    Kernel kernel;
    void *const *buffers;
    const int64_t *symbols;
  } job{kernel, buffers, symbols};
  auto runChunk = [](void *argument, size_t begin, size_t count) {
    auto *job = static_cast<Job *>(argument);
    job->kernel(job->buffers, job->symbols, static_cast<int64_t>(begin),
                static_cast<int64_t>(begin + count));
  };
  size_t chunks = pool ? getCount() * chunksPerThread : 1;
  pthreadpool_parallelize_1d_tile_1d(
      pool, runChunk, &job, tasks, std::max<size_t>({tasks / chunks, grain, 1}),
      /*flags=*/0);
}

void ThreadPool::rest() const {
  if (pool)
    pthreadpool_parallelize_1d(
        pool, [](void *, size_t) {}, nullptr,
        pthreadpool_get_threads_count(pool), PTHREADPOOL_FLAG_YIELD_WORKERS);
}
