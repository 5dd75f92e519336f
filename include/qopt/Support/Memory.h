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
    if (size <= getSize())
      return;
    *this = Memory();
    void *start = nullptr;
    if (posix_memalign(&start, size < hugePage ? cacheLine : hugePage, size) !=
        0)
      throw std::bad_alloc();
    // Small pages would each take a fault to fill, and miss the TLB to read.
    if (size >= hugePage)
      madvise(start, size / hugePage * hugePage, MADV_HUGEPAGE);
    block = {static_cast<char *>(start), Release{size}};
  }

  char *get() const { return block.get(); }
  size_t getSize() const { return block ? block.get_deleter().size : 0; }
  bool contains(const void *address) const {
    return reinterpret_cast<uintptr_t>(address) -
               reinterpret_cast<uintptr_t>(get()) <
           getSize();
  }

private:
  static constexpr size_t hugePage = size_t(1) << 21;

  struct Release {
    void operator()(char *start) const {
      // The allocator may keep the pages, and seldom finds an aligned use for
      // them.
      if (size >= hugePage)
        madvise(start, size / hugePage * hugePage, MADV_DONTNEED);
      free(start);
    }

    size_t size;
  };

  std::unique_ptr<char, Release> block{nullptr, Release{0}};
};

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_MEMORY_H
