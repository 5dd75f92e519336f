//===- SaveFolder.cpp - Replace the save in a folder ----------------------===//
//
// The folder itself stays: it may be the working directory, a mount point, or
// lie where nothing else can be written. So the files are written to a draft
// within it, which one rename turns into the incoming save that readers prefer.
//
//===----------------------------------------------------------------------===//

#include "SaveFolder.h"

#include "qopt/Runtime/Format/Files.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace qopt_runtime;
using llvm::Error;
using llvm::errorCodeToError;
namespace fs = llvm::sys::fs;

static constexpr const char *draftFolder = ".qopt-draft";
/// The plan is last, so that an incoming save has it for as long as any other.
static constexpr std::array files{kernelsFile, weightsFile, planFile};

/// A link counts even if it leads nowhere.
static bool isPresent(const Twine &path) {
  fs::file_status status;
  return !fs::status(path, status, /*follow=*/false);
}

/// Saves to one folder take turns.
static Error lock(int folder) {
  while (flock(folder, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK)
      return errorCodeToError(llvm::errnoAsErrorCode());
    if (Error error = checkInterrupt())
      return error;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return Error::success();
}

/// Moves the files of the incoming save, if there is one, to their places.
static Error settleIncoming(const std::string &folder) {
  std::string incoming = folder + "/" + incomingFolder;
  for (const char *name : files) {
    std::string from = incoming + "/" + name, to = folder + "/" + name;
    uint64_t size = 0;
    if (fs::file_size(from, size))
      continue;
    // An empty library stands for none, and takes the old one with it.
    bool removes = name == kernelsFile && size == 0;
    if (std::error_code code = removes ? fs::remove(to) : fs::rename(from, to))
      return errorCodeToError(code);
    if (std::error_code code = fs::remove(from))
      return errorCodeToError(code);
  }
  return errorCodeToError(fs::remove(incoming));
}

static Error checkReplaceable(const std::string &folder) {
  for (const char *name : llvm::reverse(files))
    if (isPresent(folder + "/" + name) && !isPartOfSave(folder, name))
      return makeError("the folder holds '{0}', which is no intact part of a "
                       "saved model; remove it, or choose another folder",
                       name);
  return Error::success();
}

static Error replaceInLocked(const std::string &folder,
                             function_ref<Error(const std::string &)> write) {
  std::string draft = folder + "/" + draftFolder;
  auto removeDraft = [&] { std::ignore = fs::remove_directories(draft); };
  // A save that was killed may have left either behind.
  removeDraft();
  if (Error error = settleIncoming(folder))
    return error;
  if (Error error = checkReplaceable(folder))
    return error;

  if (std::error_code code =
          fs::create_directory(draft, /*IgnoreExisting=*/false, fs::all_all))
    return errorCodeToError(code);
  llvm::scope_exit cleanUp(removeDraft);
  if (Error error = write(draft))
    return error;
  for (const char *name : files)
    if (auto permissions = fs::getPermissions(folder + "/" + name))
      std::ignore = fs::setPermissions(draft + "/" + name, *permissions);
  if (Error error = checkInterrupt())
    return error;
  if (std::error_code code = fs::rename(draft, folder + "/" + incomingFolder))
    return errorCodeToError(code);
  return settleIncoming(folder);
}

Error qopt::replaceSave(StringRef path,
                        function_ref<Error(const std::string &)> write) {
  SmallString<256> folder(path);
  if (folder.empty())
    return makeError("the path is empty");
  // Another thread may change the working directory.
  if (std::error_code code = fs::make_absolute(folder))
    return errorCodeToError(code);
  bool isNew = !fs::exists(folder);
  if (std::error_code code =
          fs::create_directories(folder, /*IgnoreExisting=*/true, fs::all_all))
    return errorCodeToError(code);
  int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return errorCodeToError(llvm::errnoAsErrorCode());

  Error error = lock(descriptor);
  if (!error)
    error = replaceInLocked(folder.str().str(), write);
  if (error && isNew)
    rmdir(folder.c_str());
  // Closing would leave it locked for a child that was forked meanwhile.
  flock(descriptor, LOCK_UN);
  close(descriptor);
  return error;
}
