//===- Attention.cpp - Scaled dot-product attention -----------------------===//

#include "Attention.h"

#include <algorithm>
#include <cpuinfo.h>

using namespace qopt_runtime;

/// Up to this many queries would leave most lanes of a block empty.
static constexpr size_t maxLoneQueries = 3;

/// The blocks of a span read a head's keys and values while they are in the
/// cache. The next head then finds the span's masks laid out.
static constexpr size_t maxBlocksOfSpan = 8;

/// Fewer queries do not pay for rounding the keys and values.
static constexpr size_t minQueriesInInt16 = 32;

#ifdef __x86_64__
/// The kernel for AVX-512 needs VNNI for this.
static bool isFasterInInt16() {
  return getHostTarget().level < 4 || cpuinfo_has_x86_avx512vnni();
}

static const AttentionKernel &selectKernel() {
  uint32_t level = getHostTarget().level;
  return level < 3    ? attentionKernel4
         : level == 3 ? attentionKernel8
                      : attentionKernel16;
}
#else
/// NEON multiplies as many floats at a time as numbers of 16 bits.
static bool isFasterInInt16() { return false; }

static const AttentionKernel &selectKernel() { return attentionKernel8; }
#endif

static bool worksInInt16(const AttentionProblem &problem) {
  return problem.isInInt16 && problem.queries >= minQueriesInInt16 &&
         problem.keys <= maxKeysInInt16 && problem.depth % 2 == 0 &&
         isFasterInInt16();
}

void qopt_runtime::attend(const AttentionProblem &problem, void *const *buffers,
                          const ThreadPool &pool, Memory &scratch) {
  // The other sizes of empty tensors may be huge.
  if (std::min({problem.batch, problem.heads, problem.queries,
                problem.valueDepth}) == 0)
    return;
  const AttentionKernel &kernel = selectKernel();
  size_t blockSize = problem.queries <= maxLoneQueries ? 1 : kernel.blockSize;
  size_t blocks = (problem.queries + blockSize - 1) / blockSize;
  bool isMasked = problem.hasMask || problem.isCausal;
  size_t spans =
      isMasked ? (blocks + maxBlocksOfSpan - 1) / maxBlocksOfSpan : 1;
  size_t blocksOfSpan = (blocks + spans - 1) / spans;
  size_t rowBytes = kernel.blockSize * sizeof(float);
  size_t maskBytes = getPaddedSize(sizeof(BlockMask) +
                                   (isMasked ? problem.keys * rowBytes : 0));
  size_t scoresEnd =
      blocksOfSpan * maskBytes +
      getPaddedSize(
          (problem.keys + 1 + std::max(problem.depth, problem.valueDepth)) *
          rowBytes);
  bool rounds = worksInInt16(problem);
  auto getRoom = [&](size_t bytesOfKey) {
    return rounds ? getPaddedSize((problem.keys + 1) * bytesOfKey) : 0;
  };
  size_t scaleBytes = getRoom(sizeof(float)),
         keyBytes = getRoom(2 * problem.depth);
  size_t bytes = scoresEnd + cacheLine + 2 * scaleBytes + keyBytes +
                 getRoom(2 * problem.valueDepth);
  scratch.reserve(bytes * pool.getCount());
  auto locate = [&](size_t thread, size_t block) {
    return scratch.get() + thread * bytes + block * maskBytes;
  };
  for (size_t thread = 0; thread < pool.getCount(); ++thread) {
    for (size_t block = 0; block < blocksOfSpan; ++block)
      new (locate(thread, block))
          BlockMask{SIZE_MAX, SIZE_MAX, problem.keys, false};
    char *start = locate(thread, 0) + scoresEnd;
    auto at = [&](size_t offset) {
      return reinterpret_cast<float *>(start + cacheLine + offset);
    };
    new (start) RoundedHead{nullptr,
                            0,
                            at(0),
                            at(scaleBytes),
                            at(2 * scaleBytes),
                            at(2 * scaleBytes + keyBytes)};
  }

  auto runTask = [&](size_t thread, size_t task) {
    size_t block = task % blocksOfSpan,
           head = task / blocksOfSpan % problem.heads;
    size_t span = task / blocksOfSpan / problem.heads;
    size_t first = (span % spans * blocksOfSpan + block) * blockSize;
    if (first < problem.queries)
      kernel.run(problem, buffers, span / spans, head, first,
                 std::min(blockSize, problem.queries - first),
                 *reinterpret_cast<BlockMask *>(locate(thread, block)),
                 rounds ? reinterpret_cast<RoundedHead *>(locate(thread, 0) +
                                                          scoresEnd)
                        : nullptr,
                 reinterpret_cast<float *>(locate(thread, blocksOfSpan)));
  };
  pool.forEach(problem.batch * spans * problem.heads * blocksOfSpan, runTask);
}
