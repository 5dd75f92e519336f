//===- Padding.h - The positions that a mask hides ------------------------===//

#ifndef QOPT_LIB_DRIVER_PADDING_H
#define QOPT_LIB_DRIVER_PADDING_H

#include "qopt/Driver/Samples.h"

#include "llvm/ADT/BitVector.h"

namespace mlir::qopt {

/// An input that hides positions, and the outputs that have those positions.
struct PaddingMask {
  /// Finds it by its effect on `model`, so that names and conventions do not
  /// matter. Nothing if no sample is padded.
  static std::optional<PaddingMask> find(qopt_runtime::Session &model,
                                         const Samples &samples, size_t entry);

  /// A bit for each position of the mask; empty if the result lacks those.
  llvm::BitVector getHidden(const Sample &sample, size_t result) const;

  size_t entry, input;
  /// Else it is the other value that hides.
  bool zeroHides;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_DRIVER_PADDING_H
