//===- Files.cpp - Read and write whole files -----------------------------===//

#include "qopt/Support/Files.h"

#include "qopt/Support/Error.h"

#include "llvm/Support/FileSystem.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path,
                     buffer.getError().message());
  return std::move(*buffer);
}

bool qopt::looksLikePath(StringRef argument) {
  return argument.find_first_of("./") != StringRef::npos ||
         fs::is_regular_file(argument);
}

/// A stream that is destroyed with an error pending aborts the process.
static llvm::Error writeTo(llvm::raw_fd_ostream &stream,
                           function_ref<llvm::Error(raw_ostream &)> write) {
  llvm::Error error = write(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return llvm::joinErrors(std::move(error), llvm::errorCodeToError(code));
}

// Neither llvm::writeToOutput nor fs::TempFile will do: the first aborts on a
// full disk, and both install signal handlers in the user's process.
static llvm::Error replaceFile(StringRef path,
                               function_ref<llvm::Error(raw_ostream &)> write) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    std::error_code code;
    llvm::raw_fd_ostream stream(path, code);
    return code ? llvm::errorCodeToError(code) : writeTo(stream, write);
  }

  // The name is a template, in which a '%' of the path would be replaced too.
  SmallString<32> suffix;
  fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
  std::string temporary = (path + suffix).str();
  std::error_code code;
  llvm::raw_fd_ostream stream(temporary, code, fs::CD_CreateNew);
  if (code)
    return llvm::errorCodeToError(code);
  llvm::Error error = writeTo(stream, write);
  if (!error)
    error = llvm::errorCodeToError(fs::rename(temporary, path));
  if (error)
    return llvm::joinErrors(std::move(error),
                            llvm::errorCodeToError(fs::remove(temporary)));
  return error;
}

llvm::Error qopt::writeFile(StringRef path,
                            function_ref<llvm::Error(raw_ostream &)> write) {
  if (llvm::Error error = replaceFile(path, write))
    return makeError("cannot write '{0}': {1}", path,
                     llvm::toString(std::move(error)));
  return llvm::Error::success();
}
