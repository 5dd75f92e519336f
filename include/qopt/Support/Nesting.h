//===- Nesting.h - Keep deep text from parsers that recurse ---------------===//

#ifndef QOPT_SUPPORT_NESTING_H
#define QOPT_SUPPORT_NESTING_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace mlir::qopt {

/// Fails if the brackets in `text`, which is JSON or MLIR, nest deeper than
/// `limit`. The parsers of both would overflow their stacks.
llvm::Error checkNesting(StringRef text, size_t limit);

/// The same for a model in text. Bytecode passes.
llvm::Error checkModelNesting(llvm::MemoryBufferRef model);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_NESTING_H
