//===- Attention.cpp - Scaled dot-product attention -----------------------===//

#include "Attention.h"

#include <algorithm>

using namespace qopt_runtime;

/// Up to this many queries would leave most lanes of a block empty.
static constexpr size_t maxLoneQueries = 3;

static const AttentionKernel &selectKernel() {
#ifdef __x86_64__
  static const uint32_t level = getProcessorLevel();
  if (level >= 3)
    return level == 3 ? attentionKernel8 : attentionKernel16;
#endif
  return attentionKernel4;
}

void qopt_runtime::attend(const AttentionProblem &problem, void *const *buffers,
                          const ThreadPool &pool, Memory &scratch) {
  const AttentionKernel &kernel = selectKernel();
  size_t blockSize = problem.queries <= maxLoneQueries ? 1 : kernel.blockSize;
  size_t blocks = (problem.queries + blockSize - 1) / blockSize;
  size_t rows =
      2 * (problem.keys + 1) + std::max(problem.depth, problem.valueDepth);
  size_t bytes = getPaddedSize(sizeof(AttentionScratch) +
                               rows * kernel.blockSize * sizeof(float));
  scratch.reserve(bytes * pool.getCount());
  for (size_t thread = 0; thread < pool.getCount(); ++thread)
    new (scratch.get() + thread * bytes)
        AttentionScratch{SIZE_MAX, SIZE_MAX, 0};

  auto runTask = [&](size_t thread, size_t task) {
    size_t block = task / problem.heads, first = block % blocks * blockSize;
    kernel.run(
        problem, buffers, block / blocks, task % problem.heads, first,
        std::min(blockSize, problem.queries - first),
        *reinterpret_cast<AttentionScratch *>(scratch.get() + thread * bytes));
  };
  pool.forEach(problem.batch * blocks * problem.heads, runTask);
}
