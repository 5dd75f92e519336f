//===- Files.h - Read and write whole files -------------------------------===//

#ifndef QOPT_SUPPORT_FILES_H
#define QOPT_SUPPORT_FILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::qopt {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(StringRef path);

/// Whether an argument that is no known name is meant as a file.
bool looksLikePath(StringRef argument);

/// Replaces the file at `path` with what `write` streams, or leaves it as it
/// was if anything fails.
llvm::Error writeFile(StringRef path,
                      function_ref<llvm::Error(raw_ostream &)> write);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_FILES_H
