//===- ArenaLayout.h - Place buffers in one block of memory ---------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_ARENALAYOUT_H
#define QOPT_LIB_RUNTIME_CORE_ARENALAYOUT_H

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qopt_runtime {

/// A buffer that is in use from one step to another, both included.
struct Lifetime {
  uint64_t size;
  size_t first, last;
};

struct ArenaLayout {
  /// One for each lifetime. Buffers overlap only if their lifetimes do not.
  std::vector<uint64_t> offsets;
  uint64_t size = 0;
};

ArenaLayout layOutArena(const std::vector<Lifetime> &lifetimes);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_ARENALAYOUT_H
