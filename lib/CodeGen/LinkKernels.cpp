//===- LinkKernels.cpp - From an object to a shared library ---------------===//
//
// LLD writes to a pipe. To write a file it would install signal handlers in the
// user's process, and abort on a full disk.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "qopt/Support/Error.h"

#include "lld/Common/Driver.h"

#include <fcntl.h>
#include <future>
#include <list>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// Owns a descriptor, which LLD opens by its path.
struct OpenFile {
  explicit OpenFile(int number) : number(number) {}
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() { close(number); }

  int number;
  std::string path = "/proc/self/fd/" + std::to_string(number);
};
} // namespace

static llvm::Error describeErrno() {
  return makeError("cannot link its kernels: {0}",
                   llvm::errnoAsErrorCode().message());
}

static llvm::Expected<std::string> link(ArrayRef<StringRef> inputs,
                                        const char *soname) {
  // Threads of LLD's own would not survive a fork.
  SmallVector<const char *> command{"ld.lld",      "--shared", "--strip-all",
                                    "--threads=1", "-soname",  soname};
  std::list<OpenFile> files;
  for (StringRef bytes : inputs) {
    OpenFile &file = files.emplace_back(memfd_create("input", MFD_CLOEXEC));
    if (write(file.number, bytes.data(), bytes.size()) !=
        static_cast<ssize_t>(bytes.size()))
      return describeErrno();
    command.push_back(file.path.c_str());
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return describeErrno();
  OpenFile reading(ends[0]), writing(ends[1]);
  command.append({"-o", writing.path.c_str()});
  std::string log, library;
  std::future<lld::Result> result = std::async(std::launch::async, [&] {
    llvm::raw_string_ostream os(log);
    return lld::lldMain(command, os, os, {{lld::Gnu, &lld::elf::link}});
  });
  // The pipe may never end, since a fork in another thread would hold it open.
  for (bool isDone = false; !isDone;) {
    isDone = result.wait_for(std::chrono::milliseconds(1)) ==
             std::future_status::ready;
    std::array<char, 1 << 14> chunk;
    for (ssize_t count = 0;
         (count = read(reading.number, chunk.data(), chunk.size())) > 0;)
      library.append(chunk.data(), count);
  }
  if (result.get().retCode != 0)
    return makeError("cannot link its kernels: {0}", StringRef(log).trim());
  return library;
}

llvm::Expected<std::string> qopt::linkKernels(StringRef object) {
  // LLD's state is global.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  // The target's libm is not at hand. To depend on it, any library of its name
  // will do.
  llvm::Expected<std::string> libm = link(object, "libm.so.6");
  if (!libm)
    return libm.takeError();
  return link({object, *libm}, qopt_runtime::kernelsFile);
}
