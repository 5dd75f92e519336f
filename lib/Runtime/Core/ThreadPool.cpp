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
  if (threads > 1)
    pool = startThreads(threads);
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
  size_t chunks = pool ? getCount() * chunksPerThread : 1;
  size_t size = std::max<size_t>({tasks / chunks, std::min(grain, tasks), 1});
  forEach((tasks + size - 1) / size, [&](size_t, size_t chunk) {
    kernel(buffers, symbols, static_cast<int64_t>(chunk * size),
           static_cast<int64_t>(std::min((chunk + 1) * size, tasks)));
  });
}

void ThreadPool::rest() const {
  if (pool)
    pthreadpool_parallelize_1d(
        pool, [](void *, size_t) {}, nullptr,
        pthreadpool_get_threads_count(pool), PTHREADPOOL_FLAG_YIELD_WORKERS);
}
