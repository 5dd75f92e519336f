//===- Memory.h - Aligned blocks of memory --------------------------------===//

#ifndef QOPT_SUPPORT_MEMORY_H
#define QOPT_SUPPORT_MEMORY_H

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <sys/mman.h>

namespace mlir::qopt {

inline constexpr size_t cacheLine = 64;

/// The runtime uses this too, so it needs nothing of LLVM.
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
    // Small pages would each take a fault to fill, and miss the TLB to read.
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

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_MEMORY_H
