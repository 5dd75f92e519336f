//===- Attention.cpp - Scaled dot-product attention -----------------------===//

#include "Attention.h"

#include <algorithm>

using namespace qopt_runtime;

/// Up to this many queries would leave most lanes of a block empty.
static constexpr size_t maxLoneQueries = 3;

/// The blocks of a span read a head's keys and values while they are in the
/// cache. The next head then finds the span's masks laid out.
static constexpr size_t maxBlocksOfSpan = 8;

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
  size_t spans = (blocks + maxBlocksOfSpan - 1) / maxBlocksOfSpan;
  size_t blocksOfSpan = spans == 0 ? 0 : (blocks + spans - 1) / spans;
  size_t rowBytes = kernel.blockSize * sizeof(float);
  size_t maskBytes = getPaddedSize(
      sizeof(BlockMask) +
      (problem.hasMask || problem.isCausal ? problem.keys * rowBytes : 0));
  size_t bytes = blocksOfSpan * maskBytes +
                 getPaddedSize((problem.keys + 1 +
                                std::max(problem.depth, problem.valueDepth)) *
                               rowBytes);
  scratch.reserve(bytes * pool.getCount());
  auto locate = [&](size_t thread, size_t block) {
    return scratch.get() + thread * bytes + block * maskBytes;
  };
  for (size_t thread = 0; thread < pool.getCount(); ++thread)
    for (size_t block = 0; block < blocksOfSpan; ++block)
      new (locate(thread, block))
          BlockMask{SIZE_MAX, SIZE_MAX, problem.keys, false};

  auto runTask = [&](size_t thread, size_t task) {
    size_t block = task % blocksOfSpan,
           head = task / blocksOfSpan % problem.heads;
    size_t span = task / blocksOfSpan / problem.heads;
    size_t first = (span % spans * blocksOfSpan + block) * blockSize;
    if (first < problem.queries)
      kernel.run(problem, buffers, span / spans, head, first,
                 std::min(blockSize, problem.queries - first),
                 *reinterpret_cast<BlockMask *>(locate(thread, block)),
                 reinterpret_cast<float *>(locate(thread, blocksOfSpan)));
  };
  pool.forEach(problem.batch * spans * problem.heads * blocksOfSpan, runTask);
}
