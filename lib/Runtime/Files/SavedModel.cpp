//===- SavedModel.cpp - Load a saved model --------------------------------===//

#include "Model.h"

#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace qopt_runtime;
using std::string;

static void checkCall(bool succeeded, const string &what) {
  if (!succeeded)
    throw std::system_error(errno, std::generic_category(), what);
}

namespace {

struct Descriptor {
  Descriptor(int number, const string &what) : number(number) {
    checkCall(number >= 0, what);
  }
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() { close(number); }

  int number;
};

class MappedFile {
public:
  /// Closes the descriptor `number`.
  MappedFile(int number, const char *name) {
    Descriptor file(number, name);
    struct stat status{};
    checkCall(fstat(file.number, &status) == 0, name);
    if (!S_ISREG(status.st_mode))
      throw std::runtime_error(string(name) + " is no file");
    inode = status.st_ino;
    if (status.st_size == 0)
      return;
    void *start =
        mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
    checkCall(start != MAP_FAILED, name);
    bytes = {static_cast<const char *>(start),
             static_cast<size_t>(status.st_size)};
  }
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile() { munmap(const_cast<char *>(bytes.data()), bytes.size()); }

  std::string_view bytes;
  ino_t inode;
};

/// Loaded from a copy in memory. By its path, the loader would hand out an
/// older library that is still open.
class Library {
public:
  explicit Library(std::string_view bytes)
      : copy(memfd_create("qopt-kernels", MFD_CLOEXEC), kernelsFile) {
    checkCall(write(copy.number, bytes.data(), bytes.size()) ==
                  static_cast<ssize_t>(bytes.size()),
              kernelsFile);
    handle.reset(
        dlopen(("/proc/self/fd/" + std::to_string(copy.number)).c_str(),
               RTLD_NOW | RTLD_LOCAL));
    if (!handle)
      throw std::runtime_error(string(kernelsFile) + ": " + dlerror());
  }

  std::vector<Kernel> getKernels() const {
    const auto *table =
        static_cast<const Kernel *>(dlsym(handle.get(), kernelsSymbol));
    std::vector<Kernel> kernels;
    for (; table && *table; ++table)
      kernels.push_back(*table);
    return kernels;
  }

private:
  Descriptor copy;
  std::unique_ptr<void, int (*)(void *)> handle{nullptr, dlclose};
};

struct Files {
  std::unique_ptr<MappedFile> plan, weights;
  std::unique_ptr<Library> library;
};

} // namespace

static Descriptor openFolder(const string &path) {
  return {open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "the folder"};
}

static int openIn(const Descriptor &folder, const string &name) {
  return openat(folder.number, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/// A file of the newest save that is complete.
static std::unique_ptr<MappedFile> mapNewest(const Descriptor &folder,
                                             const char *name) {
  int incoming = openIn(folder, string(incomingFolder) + "/" + name);
  return std::make_unique<MappedFile>(
      incoming >= 0 ? incoming : openIn(folder, name), name);
}

static void requireIntact(bool condition, const char *file) {
  if (!condition)
    throw std::runtime_error(string(file) +
                             " is truncated, damaged or from another save");
}

static SavedHeader readHeader(std::string_view file) {
  SavedHeader header;
  requireIntact(file.size() >= sizeof(header), planFile);
  std::memcpy(&header, file.data(), sizeof(header));
  requireIntact(header.magic == SavedHeader::expectedMagic &&
                    header.version != 0,
                planFile);
  if (header.version > SavedHeader::latestVersion)
    throw std::runtime_error(
        "it has format version " + std::to_string(header.version) +
        ", and this runtime reads up to version " +
        std::to_string(SavedHeader::latestVersion) + "; upgrade qopt");
  string blanked(file);
  blanked.replace(offsetof(SavedHeader, digest), sizeof(uint64_t),
                  sizeof(uint64_t), '\0');
  requireIntact(XXH3_64bits(blanked.data(), blanked.size()) == header.digest &&
                    header.planBytes <= file.size() - sizeof(header),
                planFile);
  return header;
}

static void checkKernels(const SavedHeader &header, std::string_view file) {
  requireIntact(XXH3_64bits(file.data(), file.size()) == header.kernelsDigest,
                kernelsFile);
}

void qopt_runtime::releasePages(const void *start, size_t bytes) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  size_t before = reinterpret_cast<uintptr_t>(start) % page;
  if (bytes >= page)
    madvise(const_cast<char *>(static_cast<const char *>(start)) - before,
            before + bytes, MADV_DONTNEED);
}

/// If the file `isMapped`, checking it keeps none of it in memory.
static std::vector<const void *> readWeights(const SavedHeader &header,
                                             const qopt_plan::Plan &plan,
                                             std::string_view file,
                                             bool isMapped) {
  requireIntact(file.size() == header.weightsBytes, weightsFile);
  std::vector<const void *> constants;
  std::vector<uint64_t> digests;
  size_t end = 0;
  for (size_t i = 0; plan.constants() && i < plan.constants()->size(); ++i) {
    const qopt_plan::Constant &constant = *plan.constants()->Get(i);
    requireIntact(constant.offset() == end && constant.bytes() < file.size() &&
                      getPaddedSize(constant.bytes()) <= file.size() - end,
                  weightsFile);
    constants.push_back(&file[end]);
    digests.push_back(XXH3_64bits(&file[end], constant.bytes()));
    if (isMapped)
      releasePages(&file[end], constant.bytes());
    end += getPaddedSize(constant.bytes());
    requireIntact(file.substr(0, end).find_first_not_of(
                      '\0', constant.offset() + constant.bytes()) ==
                      std::string_view::npos,
                  weightsFile);
  }
  requireIntact(
      XXH3_64bits(digests.data(), digests.size() * sizeof(uint64_t)) ==
          header.weightsDigest,
      weightsFile);
  return constants;
}

static std::shared_ptr<Model> assemble(const SavedHeader &header,
                                       std::string_view planFile,
                                       std::string_view weights,
                                       std::vector<Kernel> kernels,
                                       const std::shared_ptr<Files> &files) {
  std::string_view plan = planFile.substr(sizeof(header), header.planBytes);
  auto model = std::make_shared<Model>(
      plan, readWeights(header, verifyPlan(plan), weights, files != nullptr),
      std::move(kernels));
  model->files = files;
  model->notes = planFile.substr(sizeof(header) + plan.size());
  return model;
}

std::shared_ptr<Model> qopt_runtime::openModel(std::string_view plan,
                                               std::string_view weights) {
  return assemble(readHeader(plan), plan, weights, {}, nullptr);
}

bool qopt_runtime::isPartOfSave(const string &path, const char *name) {
  try {
    Descriptor folder = openFolder(path);
    MappedFile plan(openIn(folder, planFile), planFile);
    SavedHeader header = readHeader(plan.bytes);
    MappedFile file(openIn(folder, name), name);
    if (name == string(kernelsFile))
      checkKernels(header, file.bytes);
    else if (name == string(weightsFile))
      readWeights(
          header,
          verifyPlan(plan.bytes.substr(sizeof(header), header.planBytes)),
          file.bytes, /*isMapped=*/true);
    return true;
  } catch (const std::runtime_error &) {
    return false;
  }
}

static void checkTarget(const SavedHeader &header) {
  using mlir::qopt::findTarget;
  const mlir::qopt::Target *wanted =
      findTarget(header.architecture, std::max(header.level, 1U));
  const mlir::qopt::Target &host = getHostTarget();
  if (!wanted)
    throw std::runtime_error(
        "it is for a processor that this runtime does not know; upgrade qopt");
  if (wanted->architecture != host.architecture || wanted->level > host.level)
    throw std::runtime_error(string("it needs an ") + wanted->name +
                             " processor, and this one is " + host.name +
                             "; save it again with that as its cpu");
}

/// `files` has the plan, and gains the others.
static std::shared_ptr<Model> loadRest(const Descriptor &folder,
                                       const std::shared_ptr<Files> &files) {
  SavedHeader header = readHeader(files->plan->bytes);
  checkTarget(header);
  files->weights = mapNewest(folder, weightsFile);
  std::vector<Kernel> kernels;
  if (header.level != 0) {
    std::unique_ptr<MappedFile> code = mapNewest(folder, kernelsFile);
    checkKernels(header, code->bytes);
    files->library = std::make_unique<Library>(code->bytes);
    kernels = files->library->getKernels();
  }
  return assemble(header, files->plan->bytes, files->weights->bytes,
                  std::move(kernels), files);
}

static std::shared_ptr<Model> load(const string &path) {
  Descriptor folder = openFolder(path);
  while (true) {
    auto files = std::make_shared<Files>();
    files->plan = mapNewest(folder, planFile);
    try {
      return loadRest(folder, files);
    } catch (const std::runtime_error &) {
      // The files do not fit together if a save has come between them.
      if (mapNewest(folder, planFile)->inode == files->plan->inode)
        throw;
    }
  }
}

std::shared_ptr<Model> qopt_runtime::loadModel(const string &folder) {
  try {
    return load(folder);
  } catch (const std::runtime_error &error) {
    throw std::runtime_error("cannot load the model in '" + folder +
                             "': " + error.what());
  }
}
