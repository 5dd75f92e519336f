//===- ScratchFile.h - A file for the readers that take a path ------------===//

#ifndef QOPT_TEST_FUZZ_SCRATCHFILE_H
#define QOPT_TEST_FUZZ_SCRATCHFILE_H

#include "Fuzzer.h"

#include "qopt/Support/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

class ScratchFile {
public:
  ScratchFile() {
    llvm::SmallString<64> name;
    expect(!llvm::sys::fs::createTemporaryFile("qopt-fuzz", "", name),
           "cannot create a temporary file");
    path = name.str();
    remover.setFile(path);
  }

  void write(llvm::StringRef bytes) const {
    llvm::cantFail(mlir::qopt::writeFile(path, [&](llvm::raw_ostream &os) {
      os << bytes;
      return llvm::Error::success();
    }));
  }

  std::string read() const {
    return llvm::cantFail(mlir::qopt::readFile(path))->getBuffer().str();
  }

  std::string path;

private:
  llvm::FileRemover remover;
};

#endif // QOPT_TEST_FUZZ_SCRATCHFILE_H
