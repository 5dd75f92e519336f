//===- SaveModel.cpp - Write a saved model --------------------------------===//

#include "SaveModel.h"

#include "Kernels.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Interrupt.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/xxhash.h"

#include <fcntl.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace qopt_runtime;
using llvm::Error;
using llvm::Expected;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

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
  if (!bitcode.empty()) {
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

/// Replacing a folder must lose nothing but an older save.
static Error checkReplaceable(StringRef folder) {
  std::error_code code;
  for (fs::directory_iterator it(folder, code), end; !code && it != end;
       it.increment(code)) {
    StringRef name = path::filename(it->path());
    if (!llvm::is_contained({planFile, weightsFile, kernelsFile}, name) ||
        fs::is_directory(it->path()))
      return makeError(
          "the folder holds '{0}', which is no part of a saved model; "
          "choose a new or empty one",
          name);
  }
  return llvm::errorCodeToError(code);
}

/// Afterwards, `draft` is gone or holds what `target` did.
static Error moveInto(const std::string &draft, const std::string &target) {
  if (!fs::rename(draft, target) ||
      renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, target.c_str(),
                RENAME_EXCHANGE) == 0)
    return Error::success();
  // Some file systems cannot swap two names.
  std::string old = draft + ".old";
  if (std::error_code code = fs::rename(target, old))
    return llvm::errorCodeToError(code);
  std::error_code code = fs::rename(draft, target);
  return llvm::joinErrors(
      llvm::errorCodeToError(code),
      llvm::errorCodeToError(fs::rename(old, code ? target : draft)));
}

static Error save(StringRef folder, const Program &program, StringRef bitcode,
                  StringRef cpu, StringRef notes) {
  Expected<uint32_t> level = readLevel(cpu);
  if (!level)
    return level.takeError();
  SmallString<256> target(folder.rtrim('/'));
  if (fs::exists(folder)) {
    if (Error error = checkReplaceable(folder))
      return error;
    if (std::error_code code = fs::real_path(folder, target))
      return llvm::errorCodeToError(code);
  }
  if (target.empty())
    return makeError("the path is empty");
  if (std::error_code code = fs::make_absolute(target))
    return llvm::errorCodeToError(code);

  std::string draft = getDraftPath(target);
  if (std::error_code code =
          fs::create_directories(draft, /*IgnoreExisting=*/true, fs::all_all))
    return llvm::errorCodeToError(code);
  llvm::scope_exit cleanUp(
      [&] { std::ignore = fs::remove_directories(draft); });
  if (Error error = writeFiles(draft, program, bitcode, *level, notes))
    return error;
  if (Error error = checkInterrupt())
    return error;
  return moveInto(draft, target.str().str());
}

Error qopt::saveModel(StringRef folder, const Program &program,
                      StringRef bitcode, StringRef cpu, StringRef notes) {
  if (Error error = save(folder, program, bitcode, cpu, notes))
    return makeError("cannot save the model in '{0}': {1}", folder,
                     llvm::toString(std::move(error)));
  return Error::success();
}
