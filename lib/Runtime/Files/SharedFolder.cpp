//===- SharedFolder.cpp - Packed weights that processes share -------------===//

#include "SharedFolder.h"

#include "qopt/Runtime/Internal.h"

#include <cpuinfo.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace qopt_runtime;
namespace fs = std::filesystem;

/// Other programs need the temporary folder too.
static constexpr uint64_t bytesLeftFree = uint64_t(512) << 20;

static std::string getName(std::string_view key) {
  XXH128_hash_t digest = XXH3_128bits(key.data(), key.size());
  return std::to_string(digest.high64) + '-' + std::to_string(digest.low64);
}

/// Another build may pack in another way. Empty if this one's file is gone.
static std::string identifyLibrary() noexcept {
  Dl_info library{};
  struct stat file{};
  if (dladdr(&bytesLeftFree, &library) == 0 ||
      stat(library.dli_fname, &file) != 0)
    return {};
  return std::to_string(file.st_ino) + ' ' + std::to_string(file.st_size) +
         ' ' + std::to_string(file.st_mtim.tv_sec) + ' ' +
         std::to_string(file.st_mtim.tv_nsec);
}

/// Taken as the library loads, since an upgrade may replace its file.
static const std::string libraryIdentity = identifyLibrary();

/// XNNPACK chooses its layouts by these, which an emulator changes.
static std::string identifyProcessor() {
  if (!cpuinfo_initialize())
    return {};
  return std::string(reinterpret_cast<const char *>(&cpuinfo_isa),
                     sizeof(cpuinfo_isa)) +
         std::to_string(cpuinfo_get_uarch(0)->uarch);
}

static int openFolder(const fs::path &path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

namespace {
/// Deletes the folders in `parent` that nobody holds. While it lives, no other
/// process does that, or makes one.
struct Sweep {
  explicit Sweep(const fs::path &parent) : lock(openFolder(parent), parent) {
    struct stat status{};
    checkCall(fstat(lock.number, &status) == 0 && status.st_uid == geteuid() &&
                  (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 &&
                  flock(lock.number, LOCK_EX) == 0,
              parent);
    for (const fs::directory_entry &entry : fs::directory_iterator(parent))
      if (OpenFile folder(openFolder(entry), entry.path());
          flock(folder.number, LOCK_EX | LOCK_NB) == 0)
        fs::remove_all(entry);
  }

  ForkDelay delay;
  OpenFile lock;
};
} // namespace

SharedFolder::SharedFolder(const fs::path &path) : parent(path.parent_path()) {
  mkdir(parent.c_str(), S_IRWXU);
  Sweep sweep(parent);
  mkdir(path.c_str(), S_IRWXU);
  folder = std::make_unique<OpenFile>(openFolder(path), path);
  checkCall(flock(folder->number, LOCK_SH) == 0, path);
}

std::unique_ptr<SharedFolder> SharedFolder::open(uint64_t identity) {
  const char *setting = std::getenv("QOPT_SHARE_WEIGHTS");
  if (libraryIdentity.empty() || (setting && setting == std::string("0")))
    return nullptr;
  try {
    return std::unique_ptr<SharedFolder>(
        new SharedFolder(fs::absolute(fs::temp_directory_path()) /
                         ("qopt-packed-" + std::to_string(geteuid())) /
                         getName(std::to_string(identity) + ' ' +
                                 libraryIdentity + identifyProcessor())));
  } catch (const std::runtime_error &) {
    return nullptr;
  }
}

SharedFolder::~SharedFolder() {
  folder.reset();
  try {
    Sweep sweep(parent);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The next load sweeps again.
  }
}

std::unique_ptr<MappedFile> SharedFolder::find(const std::string &key) const {
  int file = openat(folder->number, getName(key).c_str(), O_RDONLY | O_CLOEXEC);
  try {
    return file < 0
               ? nullptr
               : std::make_unique<MappedFile>(file, "weights", MAP_POPULATE);
  } catch (const std::runtime_error &) {
    return nullptr;
  }
}

/// A write past the limit on a file's size would kill the process.
static bool hasRoom(const OpenFile &folder, size_t bytes) {
  struct statvfs disk{};
  rlimit limit{};
  return fstatvfs(folder.number, &disk) == 0 &&
         disk.f_bavail * disk.f_frsize >= bytes + bytesLeftFree &&
         getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

std::unique_ptr<MappedFile> SharedFolder::add(const std::string &key,
                                              std::string_view bytes) const {
  if (!hasRoom(*folder, bytes.size()))
    return nullptr;
  // The file gets its name only when it is complete.
  std::string draft = std::to_string(gettid());
  int number = openat(folder->number, draft.c_str(),
                      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
  if (number < 0)
    return nullptr;
  if (OpenFile file(number, draft); write(number, bytes.data(), bytes.size()) ==
                                    static_cast<ssize_t>(bytes.size()))
    linkat(folder->number, draft.c_str(), folder->number, getName(key).c_str(),
           0);
  unlinkat(folder->number, draft.c_str(), 0);
  return find(key);
}
