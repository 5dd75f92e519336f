//===- Samples.h - The batches that a model is judged on ------------------===//

#ifndef QOPT_DRIVER_SAMPLES_H
#define QOPT_DRIVER_SAMPLES_H

#include "qopt/Runtime/Session.h"

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::qopt {

/// Elements in row-major order and this machine's byte order.
struct Array {
  static Array copy(const QoptTensor &tensor);

  QoptTensor view() const {
    return {nullptr, type, shape.size(), shape.data(), data.data()};
  }

  QoptType type = QoptFloat32;
  std::vector<int64_t> shape;
  std::vector<char> data;
};

/// Fills `numbers` with the elements from `first` on.
void readNumbers(const QoptTensor &tensor, size_t first,
                 MutableArrayRef<double> numbers);

/// The results are the outputs, and then the inputs that the model writes to.
struct Sample {
  std::vector<Array> inputs, results;
  size_t entry = 0;
};

/// Runs `session` once. It carries the state on, but starts afresh where that
/// fails, as when a KV cache is full.
llvm::Error runNext(qopt_runtime::Session &session, ArrayRef<Array> inputs,
                    function_ref<void(ArrayRef<QoptTensor>)> consume,
                    size_t entry = 0);

/// Keeps batches from all over a stream of unknown length, in bounded memory.
/// Of a model with state it keeps the first ones, which must run in order.
class Samples {
public:
  explicit Samples(bool isSequence, bool keepsAll = false)
      : isSequence(isSequence), keepsAll(keepsAll) {}

  /// Says that the next batch of the stream has come.
  void offer(ArrayRef<QoptTensor> inputs, ArrayRef<QoptTensor> results,
             size_t entry = 0);

  bool isSequence;
  std::vector<Sample> kept;

private:
  bool isFull() const;

  bool keepsAll;
  /// For each entry, so that none is thinned out.
  std::vector<size_t> offered;
  size_t stride = 1, bytes = 0;
};

} // namespace mlir::qopt

#endif // QOPT_DRIVER_SAMPLES_H
