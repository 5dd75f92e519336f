//===- ArenaLayout.h - Place buffers in one block of memory ---------------===//

#ifndef QOPT_LIB_CODEGEN_ARENALAYOUT_H
#define QOPT_LIB_CODEGEN_ARENALAYOUT_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::qopt {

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

ArenaLayout layOutArena(ArrayRef<Lifetime> lifetimes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_ARENALAYOUT_H
