//===- Memory.h - Aligned blocks of memory --------------------------------===//

#ifndef QOPT_LIB_RUNTIME_MEMORY_H
#define QOPT_LIB_RUNTIME_MEMORY_H

#include "qopt/Runtime/Plan_generated.h"

#include <cstdlib>
#include <memory>
#include <sys/mman.h>

namespace qopt_runtime {

inline constexpr size_t cacheLine = 64;

/// The room that a buffer of `size` bytes takes: padded, and in whole cache
/// lines.
inline uint64_t getPaddedSize(uint64_t size) {
  return (size + static_cast<uint64_t>(qopt_plan::Padding::Bytes) + cacheLine -
          1) /
         cacheLine * cacheLine;
}

class Memory {
public:
  Memory() = default;
  explicit Memory(size_t size) { reserve(size); }

  /// Loses the contents if it has to grow.
  void reserve(size_t size) {
    if (size <= capacity)
      return;
    block.reset();
    capacity = 0;
    void *start = nullptr;
    if (posix_memalign(&start, size < hugePage ? cacheLine : hugePage, size) !=
        0)
      throw std::bad_alloc();
    // Streaming through small pages would miss the TLB.
    if (size >= hugePage)
      madvise(start, size / hugePage * hugePage, MADV_HUGEPAGE);
    block.reset(static_cast<char *>(start));
    capacity = size;
  }

  char *get() const { return block.get(); }
  bool contains(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) -
               reinterpret_cast<uintptr_t>(get()) <
           capacity;
  }

private:
  static constexpr size_t hugePage = size_t(1) << 21;

  std::unique_ptr<char, decltype(&free)> block{nullptr, free};
  size_t capacity = 0;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_MEMORY_H
