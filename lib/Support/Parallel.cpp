//===- Parallel.cpp - Share the work on a large constant ------------------===//

#include "qopt/Support/Parallel.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Threading.h"

#include <future>
#include <vector>

using namespace mlir;

/// Fewer take less time than starting a thread does.
static constexpr int64_t minElementsOfThread = 1 << 17;

void qopt::forEachInParallel(int64_t count, int64_t elements,
                             function_ref<void(int64_t)> work) {
  int64_t chunks = std::min(count, elements / minElementsOfThread);
  chunks =
      chunks < 2
          ? 1
          : std::min<int64_t>(
                chunks, llvm::hardware_concurrency().compute_thread_count());
  auto runChunk = [&](int64_t chunk) {
    for (int64_t i :
         llvm::seq(count * chunk / chunks, count * (chunk + 1) / chunks))
      work(i);
  };
  // A chunk that gets no thread runs when its result is asked for.
  std::vector<std::future<void>> others;
  for (int64_t chunk : llvm::seq<int64_t>(1, chunks))
    others.push_back(std::async(std::launch::async | std::launch::deferred,
                                runChunk, chunk));
  runChunk(0);
  for (std::future<void> &other : others)
    other.get();
}
