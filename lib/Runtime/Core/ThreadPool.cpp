//===- ThreadPool.cpp - The threads of delegates and kernels --------------===//

#include "ThreadPool.h"

#include "Model.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <thread>
#include <unistd.h>

using namespace qopt_runtime;
using namespace std::chrono_literals;

static constexpr size_t maxThreads = 1024;
/// More chunks than threads let a thread that is done help a slower one.
static constexpr size_t chunksPerThread = 4;
/// Most waits within a run are shorter than the first. After that a thread
/// lets others have its processor, and after the second a worker sleeps.
static constexpr auto busyTime = 10us, awakeTime = 2000us;

/// Returns false if `condition` does not hold within `patience`.
template <typename Condition>
static bool spinUntil(Condition condition, std::chrono::microseconds patience) {
  using Clock = std::chrono::steady_clock;
  if (condition())
    return true;
  for (Clock::time_point start = Clock::now(); !condition();) {
    Clock::duration waited = Clock::now() - start;
    if (waited > patience)
      return false;
    if (waited > busyTime)
      std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
  }
  return true;
}

struct ThreadPool::Workers {
  explicit Workers(size_t count) : shares(count) {}
  Workers(const Workers &) = delete;
  Workers &operator=(const Workers &) = delete;
  ~Workers() {
    stops = true;
    open();
    for (std::thread &thread : threads)
      thread.join();
  }

  void open();
  void work(size_t thread);
  void serve(size_t thread);

  /// A thread starts with the same part of each job, which is in its cache.
  struct alignas(cacheLine) Share {
    std::atomic<size_t> next = 0;
    size_t end = 0;
  };

  /// Counts up as jobs open and close, and is odd while one is open. The job
  /// changes only while it is closed and no worker is `busy`.
  alignas(cacheLine) std::atomic<uint64_t> phase = 0;
  std::atomic<bool> rests = true, stops = false;
  void *job = nullptr;
  Task task = nullptr;
  std::vector<Share> shares;

  alignas(cacheLine) std::atomic<size_t> busy = 0;
  std::atomic<size_t> sleepers = 0;
  std::mutex mutex;
  std::condition_variable wake;
  std::vector<std::thread> threads;
};

void ThreadPool::Workers::open() {
  rests.store(false, std::memory_order_relaxed);
  ++phase;
  if (sleepers == 0)
    return;
  // A worker that has not seen the new phase is waiting once this is locked.
  mutex.lock();
  mutex.unlock();
  wake.notify_all();
}

void ThreadPool::Workers::work(size_t thread) {
  for (size_t i = 0; i < shares.size(); ++i) {
    Share &share = shares[(thread + i) % shares.size()];
    // Looking first spares a write to a share that is done.
    while (share.next < share.end)
      if (size_t next = share.next++; next < share.end)
        task(job, thread, next);
  }
}

void ThreadPool::Workers::serve(size_t thread) {
  for (uint64_t seen = 0; !stops;) {
    auto hasChanged = [&] { return phase != seen; };
    spinUntil([&] { return hasChanged() || rests; }, awakeTime);
    if (!hasChanged()) {
      std::unique_lock lock(mutex);
      ++sleepers;
      wake.wait(lock, hasChanged);
      --sleepers;
    }
    seen = phase;
    if (seen % 2 == 0 || stops)
      continue;
    ++busy;
    if (phase == seen)
      work(thread);
    --busy;
  }
}

ThreadPool::ThreadPool(size_t threads)
    : count(threads == 0 ? std::min(countProcessors(), maxThreads) : threads),
      owner(getpid()) {
  require(count <= maxThreads, "at most 1024 threads are supported");
  if (count == 1)
    return;
  workers = std::make_unique<Workers>(count);
  try {
    for (size_t thread = 1; thread < count; ++thread)
      workers->threads.emplace_back(&Workers::serve, workers.get(), thread);
  } catch (const std::system_error &error) {
    throw std::system_error(error.code(),
                            "cannot start this many threads; ask for fewer");
  }
}

ThreadPool::~ThreadPool() {
  // An orphan would wait for its workers forever.
  if (isOrphaned())
    std::ignore = workers.release();
}

bool ThreadPool::isOrphaned() const { return workers && getpid() != owner; }

void ThreadPool::runTasks(size_t tasks, void *job, Task task) const {
  if (!workers || tasks < 2) {
    for (size_t i = 0; i < tasks; ++i)
      task(job, 0, i);
    return;
  }
  workers->job = job;
  workers->task = task;
  for (size_t thread = 0; thread < count; ++thread) {
    workers->shares[thread].next.store(thread * tasks / count,
                                       std::memory_order_relaxed);
    workers->shares[thread].end = (thread + 1) * tasks / count;
  }
  workers->open();
  workers->work(0);
  ++workers->phase;
  while (!spinUntil([&] { return workers->busy == 0; }, awakeTime))
    std::this_thread::sleep_for(busyTime);
}

void ThreadPool::runKernel(Kernel kernel, void *const *buffers,
                           const int64_t *symbols, size_t tasks,
                           size_t grain) const {
  // The steps of a loop may take less time than the divisions below.
  if (tasks != 0 && (!workers || tasks <= grain))
    return kernel(buffers, symbols, 0, static_cast<int64_t>(tasks));
  size_t chunks = count * chunksPerThread;
  size_t size = std::max<size_t>(
      {(tasks + chunks - 1) / chunks, std::min(grain, tasks), 1});
  forEach((tasks + size - 1) / size, [&](size_t, size_t chunk) {
    kernel(buffers, symbols, static_cast<int64_t>(chunk * size),
           static_cast<int64_t>(std::min((chunk + 1) * size, tasks)));
  });
}

void ThreadPool::rest() const {
  if (workers)
    workers->rests = true;
}
