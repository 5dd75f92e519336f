//===- Memory.h - Memory that XNNPACK may read ----------------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_MEMORY_H
#define QOPT_LIB_RUNTIME_CORE_MEMORY_H

#include "qopt/Runtime/Format/Plan_generated.h"
#include "qopt/Support/Memory.h"

namespace qopt_runtime {

using mlir::qopt::cacheLine;
using mlir::qopt::Memory;

/// The room that a buffer of `size` bytes takes: padded, and in whole cache
/// lines.
inline uint64_t getPaddedSize(uint64_t size) {
  return (size + static_cast<uint64_t>(qopt_plan::Padding::Bytes) + cacheLine -
          1) /
         cacheLine * cacheLine;
}

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_MEMORY_H
