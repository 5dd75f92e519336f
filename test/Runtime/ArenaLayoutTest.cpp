//===- ArenaLayoutTest.cpp - Tests of buffer planning ---------------------===//

#include "Runtime/Core/ArenaLayout.h"

#include "gtest/gtest.h"

#include <random>

using namespace qopt_runtime;

TEST(ArenaLayout, AChainNeedsTwoBuffers) {
  std::vector<Lifetime> chain(100);
  for (size_t step = 0; step < chain.size(); ++step)
    chain[step] = {64, step, step + 1};
  EXPECT_EQ(layOutArena(chain).size, 128u);
}

TEST(ArenaLayout, BuffersThatAreAliveTogetherDoNotOverlap) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  std::vector<Lifetime> buffers(300);
  for (Lifetime &buffer : buffers) {
    size_t first = random() % 100;
    buffer = {1 + random() % 1000, first, first + random() % 10};
  }

  ArenaLayout layout = layOutArena(buffers);
  for (size_t a = 0; a < buffers.size(); ++a) {
    uint64_t begin = layout.offsets[a], end = begin + buffers[a].size;
    EXPECT_LE(end, layout.size);
    for (size_t b = 0; b < a; ++b) {
      bool together = buffers[a].first <= buffers[b].last &&
                      buffers[b].first <= buffers[a].last;
      bool overlap = begin < layout.offsets[b] + buffers[b].size &&
                     layout.offsets[b] < end;
      EXPECT_FALSE(together && overlap) << a << " and " << b;
    }
  }
}
