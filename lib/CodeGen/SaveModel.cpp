//===- SaveModel.cpp - Write a saved model --------------------------------===//

#include "qopt/CodeGen/Artifact.h"

#include "Kernels.h"
#include "SaveFolder.h"

#include "qopt/Runtime/Format/Files.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace qopt_runtime;
using llvm::Error;

static Error writeBytes(const Twine &file, StringRef bytes) {
  return writeFile(file.str(), [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  });
}

template <typename T>
static StringRef asBytes(ArrayRef<T> values) {
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

/// Also fills in what `header` says of the weights.
static void writeWeightsFile(raw_ostream &os, const Artifact &artifact,
                             SavedHeader &header) {
  std::vector<uint64_t> digests;
  for (auto [bytes, digest] : artifact.weights.getEntries()) {
    os << llvm::toStringRef(bytes);
    os.write_zeros(getPaddedSize(bytes.size()) - bytes.size());
    header.weightsBytes += getPaddedSize(bytes.size());
    digests.push_back(digest);
  }
  header.weightsDigest = llvm::xxh3_64bits(asBytes<uint64_t>(digests));
}

static std::string makePlanFile(const Artifact &artifact, SavedHeader header,
                                StringRef notes) {
  StringRef plan = artifact.getPlan();
  header.planBytes = plan.size();
  auto join = [&] {
    return (asBytes<SavedHeader>(header) + plan + notes).str();
  };
  header.digest = llvm::xxh3_64bits(join());
  return join();
}

static Error writeFiles(const std::string &folder, const Artifact &artifact,
                        const Target &cpu, StringRef notes) {
  SavedHeader header;
  header.architecture = cpu.architecture;
  std::string code;
  if (!artifact.bitcode.empty()) {
    if (Error error = artifact.compileKernels(cpu).moveInto(code))
      return error;
    if (Error error = linkKernels(code).moveInto(code))
      return error;
    header.level = cpu.level;
    header.kernelsDigest = llvm::xxh3_64bits(code);
  }
  if (Error error = writeBytes(folder + "/" + kernelsFile, code))
    return error;

  if (Error error = writeFile(folder + "/" + weightsFile, [&](raw_ostream &os) {
        writeWeightsFile(os, artifact, header);
        return Error::success();
      }))
    return error;
  return writeBytes(folder + "/" + planFile,
                    makePlanFile(artifact, header, notes));
}

Error Artifact::save(StringRef folder, const Target &cpu,
                     StringRef notes) const {
  if (Error error = replaceSave(folder, [&](const std::string &draft) {
        return writeFiles(draft, *this, cpu, notes);
      }))
    return makeError("cannot save the model in '{0}': {1}", folder,
                     llvm::toString(std::move(error)));
  return Error::success();
}

std::pair<std::string, std::string> Artifact::getFiles() const {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  SavedHeader header;
  writeWeightsFile(os, *this, header);
  return {makePlanFile(*this, header, /*notes=*/""), bytes};
}
