//===- FuzzNpy.cpp - Fuzz the reader of .npy files ------------------------===//

#include "ScratchFile.h"

#include "qopt-run/Npy.h"

using namespace mlir::qopt;

/// What is read must fill its shape, and save as a file that reads back the
/// same.
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static const ScratchFile given, written;
  given.write({data, size});
  for (int number = QoptFloat32; number <= QoptUInt8; ++number) {
    auto type = static_cast<QoptType>(number);
    llvm::Expected<Array> array = readNpy(given.path, type);
    if (!array) {
      llvm::consumeError(array.takeError());
      continue;
    }
    QoptTensor tensor = array->view();
    expect(qoptByteSize(&tensor) == array->data.size(),
           "the data do not fill the shape");
    llvm::cantFail(writeNpy(written.path, tensor));
    Array again = llvm::cantFail(readNpy(written.path, type));
    expect(again.shape == array->shape && again.data == array->data,
           "the array reads back otherwise");
  }
  return 0;
}
