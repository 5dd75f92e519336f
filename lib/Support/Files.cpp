//===- Files.cpp - Read and write whole files -----------------------------===//

#include "qopt/Support/Files.h"

#include "qopt/Support/Error.h"

#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"

#include <fstream>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path,
                     buffer.getError().message());
  return std::move(*buffer);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::readFile(StringRef path, size_t maxMebibytes) {
  auto refuse = [&] {
    return makeError("'{0}' exceeds {1} MiB; is it the right file?", path,
                     maxMebibytes);
  };
  fs::file_status status;
  if (fs::status(path, status) || !fs::is_other(status))
    return status.getSize() > maxMebibytes << 20 ? refuse() : readFile(path);

  std::ifstream stream(path.str(), std::ios::binary);
  std::string text;
  for (std::istreambuf_iterator<char> next(stream), end; next != end; ++next) {
    if (text.size() == maxMebibytes << 20)
      return refuse();
    text += *next;
  }
  if (!stream)
    return makeError("cannot read '{0}': {1}", path, llvm::sys::StrError());
  return llvm::MemoryBuffer::getMemBufferCopy(text, path);
}

bool qopt::looksLikePath(StringRef argument) {
  return argument.find_first_of("./") != StringRef::npos ||
         fs::is_regular_file(argument);
}

/// A new name beside `path`, under which to write what will replace it.
static std::string getDraftPath(StringRef path) {
  // The name is a template, in which a '%' of the path would be replaced too.
  SmallString<32> suffix;
  fs::createUniquePath(".%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
  return (path + suffix).str();
}

/// A stream that is destroyed with an error pending aborts the process.
static llvm::Error writeTo(llvm::raw_fd_ostream &stream, Writer write) {
  llvm::Error error = write(stream);
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return llvm::joinErrors(std::move(error), llvm::errorCodeToError(code));
}

static bool removesDraftsOnSignal = false;

void qopt::removeDraftsOnSignal() { removesDraftsOnSignal = true; }

/// A device, a pipe or an open descriptor has no name that can be replaced.
static bool isStream(StringRef path) {
  return (fs::exists(path) && !fs::is_regular_file(path)) ||
         path == "/dev/stdout" || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

static llvm::Error writeInPlace(StringRef path, Writer write) {
  std::error_code code;
  llvm::raw_fd_ostream stream(path, code);
  return code ? llvm::errorCodeToError(code) : writeTo(stream, write);
}

// Neither llvm::writeToOutput nor fs::TempFile will do: the first aborts on a
// full disk, and both install signal handlers in the user's process.
static llvm::Error replaceFile(StringRef path, Writer write) {
  if (isStream(path))
    return writeInPlace(path, write);
  // A link to the file stays a link.
  SmallString<256> target;
  if (fs::real_path(path, target))
    target = path;

  std::string draft = getDraftPath(target);
  std::error_code code;
  llvm::raw_fd_ostream stream(draft, code, fs::CD_CreateNew);
  if (code == std::errc::permission_denied && fs::can_write(target))
    return writeInPlace(target, write);
  if (code)
    return llvm::errorCodeToError(code);
  if (removesDraftsOnSignal)
    llvm::sys::RemoveFileOnSignal(draft);
  if (llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(target))
    std::ignore = fs::setPermissions(draft, *permissions);

  llvm::Error error = writeTo(stream, write);
  if (!error)
    error = llvm::errorCodeToError(fs::rename(draft, target));
  if (error)
    return llvm::joinErrors(std::move(error),
                            llvm::errorCodeToError(fs::remove(draft)));
  return error;
}

llvm::Error qopt::writeFile(StringRef path, Writer write) {
  if (llvm::Error error = replaceFile(path, write))
    return makeError("cannot write '{0}': {1}", path,
                     llvm::toString(std::move(error)));
  return llvm::Error::success();
}
