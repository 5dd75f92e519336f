//===- ArenaLayout.cpp - Place buffers in one block of memory -------------===//

#include "ArenaLayout.h"

#include <algorithm>
#include <map>
#include <numeric>

using namespace qopt_runtime;

/// Goes through the buffers in the order they are first used, and puts each
/// into the first gap between those that are alive.
ArenaLayout qopt_runtime::layOutArena(const std::vector<Lifetime> &lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return lifetimes[a].first < lifetimes[b].first;
  });

  ArenaLayout layout{std::vector<uint64_t>(lifetimes.size())};
  std::multimap<uint64_t, const Lifetime *> byOffset;
  for (size_t index : order) {
    const Lifetime &buffer = lifetimes[index];
    if (buffer.size == 0)
      continue;
    uint64_t offset = 0;
    for (auto it = byOffset.begin(); it != byOffset.end();) {
      auto [otherOffset, other] = *it;
      if (other->last < buffer.first) {
        it = byOffset.erase(it);
        continue;
      }
      if (offset + buffer.size <= otherOffset)
        break;
      offset = otherOffset + other->size;
      ++it;
    }
    byOffset.emplace(offset, &buffer);
    layout.offsets[index] = offset;
    layout.size = std::max(layout.size, offset + buffer.size);
  }
  return layout;
}
