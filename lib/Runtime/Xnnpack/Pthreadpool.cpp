//===- Pthreadpool.cpp - XNNPACK's loops, on the runtime's threads --------===//
//
// XNNPACK runs its loops through the functions of `pthreadpool.h`. That
// library's threads never yield while they spin, and each loop waits for all of
// them, which is ruinous where they share a processor. So the runtime defines
// the functions.
//
//===----------------------------------------------------------------------===//

#include "Define.h"

#include <algorithm>
#include <array>
#include <cpuinfo.h>
#include <optional>
#include <tuple>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

using namespace qopt_runtime;

/// XNNPACK's iterations can be tiny, so a task is a run of them.
static constexpr size_t tasksOfThread = 16;

pthreadpool_t qopt_runtime::asPthreadpool(ThreadPool &pool) {
  return reinterpret_cast<pthreadpool_t>(&pool);
}

/// Runs `work` with subnormal numbers flushed to zero, if `flags` ask for that.
template <typename Work>
static void runWithFlags(uint32_t flags, Work work) {
#ifdef __x86_64__
  constexpr unsigned flushToZero = 0x8000, denormalsAreZero = 0x40;
  if (flags & PTHREADPOOL_FLAG_DISABLE_DENORMALS) {
    unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | flushToZero | denormalsAreZero);
    work();
    return _mm_setcsr(saved);
  }
#endif
  work();
}

namespace {
/// XNNPACK has kernels for each kind of core, where a processor has several.
struct CoreKinds {
  /// That of the core that this thread is on now.
  uint32_t getCurrent() const {
    uint32_t kind = cpuinfo_get_current_uarch_index_with_default(usual);
    return kind <= greatest ? kind : usual;
  }

  uint32_t usual, greatest;
};
} // namespace

/// The last `Tiled` loops go in steps of `tiles`. `task` takes the context,
/// with `kinds` the kind of core, maybe the thread, each loop's index, and then
/// the size of each tile.
template <size_t Rank, size_t Tiled, typename... Indices>
static void runGrid(pthreadpool_t handle, void (*task)(void *, Indices...),
                    void *context, std::array<size_t, Rank> ranges,
                    std::array<size_t, Tiled> tiles, uint32_t flags,
                    std::optional<CoreKinds> kinds = {}) {
  std::array<size_t, Rank> steps, counts;
  steps.fill(1);
  std::copy(tiles.begin(), tiles.end(), steps.end() - Tiled);
  size_t total = 1;
  for (size_t dim = 0; dim < Rank; ++dim)
    total *= counts[dim] = (ranges[dim] + steps[dim] - 1) / steps[dim];

  auto runRange = [&](size_t thread, size_t begin, size_t end) {
    std::array<size_t, sizeof...(Indices)> arguments{};
    size_t *place = &arguments[arguments.size() - Tiled - Rank];
    std::fill(arguments.data(), place, thread);
    if (kinds)
      arguments[0] = kinds->getCurrent();
    for (size_t dim = Rank, rest = begin; dim-- > 0; rest /= counts[dim])
      place[dim] = rest % counts[dim] * steps[dim];
    for (; begin < end; ++begin) {
      for (size_t dim = Rank - Tiled; dim < Rank; ++dim)
        place[dim + Tiled] = std::min(steps[dim], ranges[dim] - place[dim]);
      std::apply([&](auto... indices) { task(context, indices...); },
                 arguments);
      for (size_t dim = Rank; dim-- > 0; place[dim] = 0)
        if (place[dim] += steps[dim]; place[dim] < ranges[dim])
          break;
    }
  };
  size_t threads = pthreadpool_get_threads_count(handle);
  size_t tasks = std::min(total, threads == 1 ? 1 : threads * tasksOfThread);
  auto runTask = [&](size_t thread, size_t index) {
    runWithFlags(flags, [&] {
      runRange(thread, index * total / tasks, (index + 1) * total / tasks);
    });
  };
  if (handle)
    reinterpret_cast<ThreadPool *>(handle)->forEach(tasks, runTask);
  else if (tasks != 0)
    runTask(0, 0);
}

// NOLINTBEGIN(*-identifier-naming, *-inconsistent-declaration-parameter-name)
size_t pthreadpool_get_threads_count(pthreadpool_t pool) {
  return pool ? reinterpret_cast<ThreadPool *>(pool)->getCount() : 1;
}

void pthreadpool_parallelize_1d(pthreadpool_t pool, pthreadpool_task_1d_t task,
                                void *context, size_t i, uint32_t flags) {
  runGrid<1, 0>(pool, task, context, {i}, {}, flags);
}

void pthreadpool_parallelize_1d_with_thread(
    pthreadpool_t pool, pthreadpool_task_1d_with_thread_t task, void *context,
    size_t i, uint32_t flags) {
  runGrid<1, 0>(pool, task, context, {i}, {}, flags);
}

void pthreadpool_parallelize_1d_tile_1d(pthreadpool_t pool,
                                        pthreadpool_task_1d_tile_1d_t task,
                                        void *context, size_t i, size_t tileI,
                                        uint32_t flags) {
  runGrid<1, 1>(pool, task, context, {i}, {tileI}, flags);
}

void pthreadpool_parallelize_2d(pthreadpool_t pool, pthreadpool_task_2d_t task,
                                void *context, size_t i, size_t j,
                                uint32_t flags) {
  runGrid<2, 0>(pool, task, context, {i, j}, {}, flags);
}

void pthreadpool_parallelize_2d_with_thread(
    pthreadpool_t pool, pthreadpool_task_2d_with_thread_t task, void *context,
    size_t i, size_t j, uint32_t flags) {
  runGrid<2, 0>(pool, task, context, {i, j}, {}, flags);
}

void pthreadpool_parallelize_2d_tile_1d(pthreadpool_t pool,
                                        pthreadpool_task_2d_tile_1d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t tileJ, uint32_t flags) {
  runGrid<2, 1>(pool, task, context, {i, j}, {tileJ}, flags);
}

void pthreadpool_parallelize_2d_tile_2d(pthreadpool_t pool,
                                        pthreadpool_task_2d_tile_2d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t tileI, size_t tileJ,
                                        uint32_t flags) {
  runGrid<2, 2>(pool, task, context, {i, j}, {tileI, tileJ}, flags);
}

void pthreadpool_parallelize_3d(pthreadpool_t pool, pthreadpool_task_3d_t task,
                                void *context, size_t i, size_t j, size_t k,
                                uint32_t flags) {
  runGrid<3, 0>(pool, task, context, {i, j, k}, {}, flags);
}

void pthreadpool_parallelize_3d_tile_1d(pthreadpool_t pool,
                                        pthreadpool_task_3d_tile_1d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t k, size_t tileK,
                                        uint32_t flags) {
  runGrid<3, 1>(pool, task, context, {i, j, k}, {tileK}, flags);
}

void pthreadpool_parallelize_3d_tile_1d_with_thread(
    pthreadpool_t pool, pthreadpool_task_3d_tile_1d_with_thread_t task,
    void *context, size_t i, size_t j, size_t k, size_t tileK, uint32_t flags) {
  runGrid<3, 1>(pool, task, context, {i, j, k}, {tileK}, flags);
}

void pthreadpool_parallelize_3d_tile_2d(pthreadpool_t pool,
                                        pthreadpool_task_3d_tile_2d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t k, size_t tileJ, size_t tileK,
                                        uint32_t flags) {
  runGrid<3, 2>(pool, task, context, {i, j, k}, {tileJ, tileK}, flags);
}

void pthreadpool_parallelize_4d(pthreadpool_t pool, pthreadpool_task_4d_t task,
                                void *context, size_t i, size_t j, size_t k,
                                size_t l, uint32_t flags) {
  runGrid<4, 0>(pool, task, context, {i, j, k, l}, {}, flags);
}

void pthreadpool_parallelize_4d_tile_2d(pthreadpool_t pool,
                                        pthreadpool_task_4d_tile_2d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t k, size_t l, size_t tileK,
                                        size_t tileL, uint32_t flags) {
  runGrid<4, 2>(pool, task, context, {i, j, k, l}, {tileK, tileL}, flags);
}

void pthreadpool_parallelize_5d(pthreadpool_t pool, pthreadpool_task_5d_t task,
                                void *context, size_t i, size_t j, size_t k,
                                size_t l, size_t m, uint32_t flags) {
  runGrid<5, 0>(pool, task, context, {i, j, k, l, m}, {}, flags);
}

void pthreadpool_parallelize_5d_tile_2d(pthreadpool_t pool,
                                        pthreadpool_task_5d_tile_2d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t k, size_t l, size_t m,
                                        size_t tileL, size_t tileM,
                                        uint32_t flags) {
  runGrid<5, 2>(pool, task, context, {i, j, k, l, m}, {tileL, tileM}, flags);
}

void pthreadpool_parallelize_6d_tile_2d(pthreadpool_t pool,
                                        pthreadpool_task_6d_tile_2d_t task,
                                        void *context, size_t i, size_t j,
                                        size_t k, size_t l, size_t m, size_t n,
                                        size_t tileM, size_t tileN,
                                        uint32_t flags) {
  runGrid<6, 2>(pool, task, context, {i, j, k, l, m, n}, {tileM, tileN}, flags);
}

void pthreadpool_parallelize_2d_tile_1d_with_uarch(
    pthreadpool_t pool, pthreadpool_task_2d_tile_1d_with_id_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t tileJ, uint32_t flags) {
  runGrid<2, 1>(pool, task, context, {i, j}, {tileJ}, flags,
                {{usual, greatest}});
}

void pthreadpool_parallelize_2d_tile_2d_with_uarch(
    pthreadpool_t pool, pthreadpool_task_2d_tile_2d_with_id_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t tileI, size_t tileJ, uint32_t flags) {
  runGrid<2, 2>(pool, task, context, {i, j}, {tileI, tileJ}, flags,
                {{usual, greatest}});
}

void pthreadpool_parallelize_3d_tile_1d_with_uarch(
    pthreadpool_t pool, pthreadpool_task_3d_tile_1d_with_id_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t k, size_t tileK, uint32_t flags) {
  runGrid<3, 1>(pool, task, context, {i, j, k}, {tileK}, flags,
                {{usual, greatest}});
}

void pthreadpool_parallelize_3d_tile_1d_with_uarch_with_thread(
    pthreadpool_t pool, pthreadpool_task_3d_tile_1d_with_id_with_thread_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t k, size_t tileK, uint32_t flags) {
  runGrid<3, 1>(pool, task, context, {i, j, k}, {tileK}, flags,
                {{usual, greatest}});
}

void pthreadpool_parallelize_3d_tile_2d_with_uarch(
    pthreadpool_t pool, pthreadpool_task_3d_tile_2d_with_id_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t k, size_t tileJ, size_t tileK, uint32_t flags) {
  runGrid<3, 2>(pool, task, context, {i, j, k}, {tileJ, tileK}, flags,
                {{usual, greatest}});
}

void pthreadpool_parallelize_4d_tile_2d_with_uarch(
    pthreadpool_t pool, pthreadpool_task_4d_tile_2d_with_id_t task,
    void *context, uint32_t usual, uint32_t greatest, size_t i, size_t j,
    size_t k, size_t l, size_t tileK, size_t tileL, uint32_t flags) {
  runGrid<4, 2>(pool, task, context, {i, j, k, l}, {tileK, tileL}, flags,
                {{usual, greatest}});
}
// NOLINTEND(*-identifier-naming, *-inconsistent-declaration-parameter-name)
