//===- NarrowConv.h - The limit of a kernel for float convs ---------------===//

#ifndef QOPT_TARGET_NARROWCONV_H
#define QOPT_TARGET_NARROWCONV_H

#include <cstdint>

namespace mlir::qopt {

/// The runtime's own kernel takes groups of up to so many output channels.
inline constexpr int64_t maxNarrowWidth = 16;

} // namespace mlir::qopt

#endif // QOPT_TARGET_NARROWCONV_H
