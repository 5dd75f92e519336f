//===- FuzzStatistics.cpp - Fuzz the reader of statistics -----------------===//

#include "ScratchFile.h"

#include "qopt/Quantization/Statistics.h"

using namespace mlir::qopt;

/// What is read must merge, and save as a file that reads back the same.
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const ScratchFile file;
  file.write({data, size});
  llvm::Expected<Statistics> merged = Statistics::load({file.path, file.path});
  if (!merged) {
    llvm::consumeError(merged.takeError());
    return 0;
  }
  llvm::cantFail(merged->save(file.path));
  std::string saved = file.read();
  llvm::cantFail(llvm::cantFail(Statistics::load(file.path)).save(file.path));
  expect(file.read() == saved, "the statistics read back otherwise");
  return 0;
}
