//===- Inlining.h - Inlining of ops without regions -----------------------===//

#ifndef QOPT_SUPPORT_INLINING_H
#define QOPT_SUPPORT_INLINING_H

#include "mlir/Transforms/InliningUtils.h"

namespace mlir::qopt {

/// For dialects whose ops mean the same wherever they stand.
struct AlwaysInlinable : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  using DialectInlinerInterface::isLegalToInline;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_INLINING_H
