//===- SavedModel.cpp - Load a saved model --------------------------------===//

#include "Runtime/Core/Model.h"

#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace qopt_runtime;
using std::string;

namespace {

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
  OpenFile copy;
  std::unique_ptr<void, int (*)(void *)> handle{nullptr, dlclose};
};

} // namespace

struct qopt_runtime::SavedFiles {
  std::unique_ptr<MappedFile> plan, weights, kernels;
  std::unique_ptr<Library> library;
  /// Of some constants, by their index.
  std::map<size_t, Memory> copies;
};

static OpenFile openFolder(const string &path) {
  return {open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "the folder"};
}

static int openIn(const OpenFile &folder, const string &name) {
  return openat(folder.number, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/// A file of the newest save that is complete.
static std::unique_ptr<MappedFile> mapNewest(const OpenFile &folder,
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

/// Reading one byte of a file may map so much around it.
static constexpr size_t largestFolio = size_t(2) << 20;

/// Takes the folios around a constant, which hold its neighbours too.
static void releasePages(std::string_view file,
                         const qopt_plan::Constant &constant) {
  constexpr size_t smallestPage = 4096;
  if (constant.bytes() < smallestPage)
    return;
  size_t begin = constant.offset() / largestFolio * largestFolio;
  std::string_view folios = file.substr(
      begin, ((constant.offset() + constant.bytes()) / largestFolio + 1) *
                     largestFolio -
                 begin);
  madvise(const_cast<char *>(folios.data()), folios.size(), MADV_DONTNEED);
}

void Model::releaseConstant(size_t index) const {
  // Only a file can give its pages back.
  if (files && index < plan.constants.size())
    releasePages(files->weights->bytes, plan.constants[index]);
}

/// What generated kernels read in each run would keep a whole folio mapped.
static void copySmallBuffers(Model &model, SavedFiles &files) {
  constexpr size_t maxBytes = size_t(1) << 16;
  for (const qopt_plan::Buffer &buffer : model.plan.buffers) {
    size_t index = buffer.constant();
    if (buffer.space() != qopt_plan::Space::Constant ||
        index >= model.constants.size() || files.copies.count(index))
      continue;
    const qopt_plan::Constant &constant = model.plan.constants[index];
    if (size_t bytes = getPaddedSize(constant.bytes()); bytes <= maxBytes)
      model.constants[index] =
          std::memcpy((files.copies[index] = Memory(bytes)).get(),
                      model.constants[index], bytes);
  }
  madvise(const_cast<char *>(files.weights->bytes.data()),
          files.weights->bytes.size(), MADV_DONTNEED);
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
    end += getPaddedSize(constant.bytes());
    requireIntact(file.substr(0, end).find_first_not_of(
                      '\0', constant.offset() + constant.bytes()) ==
                      std::string_view::npos,
                  weightsFile);
    if (isMapped)
      releasePages(file, constant);
  }
  requireIntact(
      XXH3_64bits(digests.data(), digests.size() * sizeof(uint64_t)) ==
          header.weightsDigest,
      weightsFile);
  return constants;
}

static std::shared_ptr<Model>
assemble(const SavedHeader &header, std::string_view planFile,
         std::string_view weights, std::vector<Kernel> kernels,
         const std::shared_ptr<SavedFiles> &files) {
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
    OpenFile folder = openFolder(path);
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

static const mlir::qopt::Target &checkTarget(const SavedHeader &header) {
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
  return *wanted;
}

/// `files` has the plan, and gains the others.
static std::shared_ptr<Model>
loadRest(const OpenFile &folder, const std::shared_ptr<SavedFiles> &files) {
  SavedHeader header = readHeader(files->plan->bytes);
  const mlir::qopt::Target &target = checkTarget(header);
  files->weights = mapNewest(folder, weightsFile);
  std::vector<Kernel> kernels;
  if (header.level != 0) {
    files->kernels = mapNewest(folder, kernelsFile);
    checkKernels(header, files->kernels->bytes);
    files->library = std::make_unique<Library>(files->kernels->bytes);
    kernels = files->library->getKernels();
  }
  std::shared_ptr<Model> model =
      assemble(header, files->plan->bytes, files->weights->bytes,
               std::move(kernels), files);
  copySmallBuffers(*model, *files);
  model->target = &target;
  model->packedWeights.shareAs(header.digest);
  return model;
}

static std::shared_ptr<Model> load(const string &path) {
  OpenFile folder = openFolder(path);
  while (true) {
    auto files = std::make_shared<SavedFiles>();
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

std::map<string, std::string_view> Model::listFiles() const {
  if (!files)
    return {};
  std::map<string, std::string_view> listed{
      {planFile, files->plan->bytes}, {weightsFile, files->weights->bytes}};
  if (files->kernels)
    listed.emplace(kernelsFile, files->kernels->bytes);
  return listed;
}

std::shared_ptr<Model> qopt_runtime::loadModel(const string &folder) {
  try {
    return load(folder);
  } catch (const std::runtime_error &error) {
    throw std::runtime_error("cannot load the model in '" + folder +
                             "': " + error.what());
  }
}
