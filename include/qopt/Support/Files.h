//===- Files.h - Read and write whole files -------------------------------===//

#ifndef QOPT_SUPPORT_FILES_H
#define QOPT_SUPPORT_FILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::qopt {

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> readFile(StringRef path);

/// Refuses a greater file without reading it, and a greater stream at the
/// limit.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(StringRef path, size_t maxMebibytes);

/// Whether an argument that is no known name is meant as a file.
bool looksLikePath(StringRef argument);

using Writer = function_ref<llvm::Error(raw_ostream &)>;

/// Replaces the file at `path` with what `write` streams, or leaves it as it
/// was if anything fails.
llvm::Error writeFile(StringRef path, Writer write);

/// For a tool, which Ctrl-C kills. A library must leave signals alone.
void removeDraftsOnSignal();

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_FILES_H
