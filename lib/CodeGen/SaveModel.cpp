//===- SaveModel.cpp - Write a saved model --------------------------------===//

#include "SaveModel.h"

#include "Kernels.h"
#include "SaveFolder.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace qopt_runtime;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;

static Expected<uint32_t> readLevel(StringRef cpu) {
  static constexpr std::array<StringRef, 5> names{
      "native", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  std::optional<size_t> index = findChoice(cpu, names);
  if (!index)
    return makeError("{0}", describeUnknown("cpu", cpu, names));
  if (getProcessorLevel() == 0)
    return makeError("models can be saved only on x86-64");
  return *index == 0 ? getProcessorLevel() : *index;
}

static Error writeBytes(const Twine &file, StringRef bytes) {
  return writeFile(file.str(), [&](raw_ostream &os) {
    os << bytes;
    return Error::success();
  });
}

/// Returns the digest of the library.
static Expected<uint64_t> writeKernels(const std::string &folder,
                                       StringRef bitcode, uint32_t level) {
  llvm::ErrorOr<std::string> linker = llvm::sys::findProgramByName("ld");
  if (!linker)
    return makeError("it needs the linker 'ld'; install binutils");
  Expected<std::string> code = compileKernels(bitcode, level);
  if (!code)
    return code.takeError();
  std::string object = folder + "/kernels.o", log = folder + "/ld.log";
  std::string library = folder + "/" + kernelsFile;
  if (Error error = writeBytes(object, *code))
    return error;
  int status = llvm::sys::ExecuteAndWait(
      *linker,
      {"ld", "-shared", "-s", "-z", "noexecstack", "-o", library, object,
       "-l:libm.so.6"},
      std::nullopt, {StringRef(), StringRef(log), StringRef(log)});
  auto output = readFile(status == 0 ? library : log);
  if (!output)
    return output.takeError();
  if (status != 0)
    return makeError("the linker failed: {0}", (*output)->getBuffer().trim());
  for (const std::string &file : {object, log})
    if (std::error_code code = fs::remove(file))
      return llvm::errorCodeToError(code);
  return llvm::xxh3_64bits((*output)->getBuffer());
}

template <typename T>
static StringRef asBytes(ArrayRef<T> values) {
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

void qopt::writeWeightsFile(raw_ostream &os, const Program &program,
                            SavedHeader &header) {
  std::vector<uint64_t> digests;
  for (auto [bytes, digest] : program.weights.getEntries()) {
    os << llvm::toStringRef(bytes);
    os.write_zeros(getPaddedSize(bytes.size()) - bytes.size());
    header.weightsBytes += getPaddedSize(bytes.size());
    digests.push_back(digest);
  }
  header.weightsDigest = llvm::xxh3_64bits(asBytes<uint64_t>(digests));
}

std::string qopt::makePlanFile(const Program &program, SavedHeader header,
                               StringRef notes) {
  StringRef plan = asBytes<uint8_t>({program.plan.data(), program.plan.size()});
  header.planBytes = plan.size();
  auto join = [&] {
    return (asBytes<SavedHeader>(header) + plan + notes).str();
  };
  header.digest = llvm::xxh3_64bits(join());
  return join();
}

static Error writeFiles(const std::string &folder, const Program &program,
                        StringRef bitcode, uint32_t level, StringRef notes) {
  SavedHeader header;
  if (bitcode.empty()) {
    if (Error error = writeBytes(folder + "/" + kernelsFile, ""))
      return error;
  } else {
    header.level = level;
    if (Error error =
            writeKernels(folder, bitcode, level).moveInto(header.kernelsDigest))
      return error;
  }

  if (Error error = writeFile(folder + "/" + weightsFile, [&](raw_ostream &os) {
        writeWeightsFile(os, program, header);
        return Error::success();
      }))
    return error;
  return writeBytes(folder + "/" + planFile,
                    makePlanFile(program, header, notes));
}

static Error save(StringRef folder, const Program &program, StringRef bitcode,
                  StringRef cpu, StringRef notes) {
  Expected<uint32_t> level = readLevel(cpu);
  if (!level)
    return level.takeError();
  return replaceSave(folder, [&](const std::string &draft) {
    return writeFiles(draft, program, bitcode, *level, notes);
  });
}

Error qopt::saveModel(StringRef folder, const Program &program,
                      StringRef bitcode, StringRef cpu, StringRef notes) {
  if (Error error = save(folder, program, bitcode, cpu, notes))
    return makeError("cannot save the model in '{0}': {1}", folder,
                     llvm::toString(std::move(error)));
  return Error::success();
}
