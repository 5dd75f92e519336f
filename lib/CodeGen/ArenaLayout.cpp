//===- ArenaLayout.cpp - Place buffers in one block of memory -------------===//

#include "ArenaLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"

#include <map>

using namespace mlir;
using namespace mlir::qopt;

/// Goes through the buffers in the order they are first used, and puts each
/// into the first gap between those that are alive.
ArenaLayout qopt::layOutArena(ArrayRef<Lifetime> lifetimes) {
  auto order = llvm::to_vector(llvm::seq(lifetimes.size()));
  llvm::stable_sort(order, [&](size_t a, size_t b) {
    return lifetimes[a].first < lifetimes[b].first;
  });

  ArenaLayout layout{std::vector<uint64_t>(lifetimes.size())};
  std::multimap<uint64_t, const Lifetime *> byOffset;
  for (size_t index : order) {
    const Lifetime &buffer = lifetimes[index];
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
