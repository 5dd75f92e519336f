//===- Samples.cpp - The batches that a model is judged on ----------------===//

#include "qopt/Driver/Samples.h"

#include "qopt/Driver/Executable.h"
#include "qopt/Support/Interrupt.h"

#include <cstring>

using namespace mlir;
using namespace mlir::qopt;

/// Thinning halves the samples, so at least half of each count stays. Small
/// batches say little each, so more of them are kept.
static constexpr size_t leastCount = 4, usualCount = 16, greatestCount = 1024;
static constexpr size_t leastBytes = 1 << 18, greatestBytes = 1 << 28;

Array Array::copy(const QoptTensor &tensor) {
  const auto *bytes = static_cast<const char *>(tensor.data);
  return {tensor.type,
          {tensor.shape, tensor.shape + tensor.rank},
          {bytes, bytes + qoptByteSize(&tensor)}};
}

void qopt::readNumbers(const QoptTensor &tensor, size_t first,
                       MutableArrayRef<double> numbers) {
  auto read = [&](auto like) {
    std::copy_n(static_cast<const decltype(like) *>(tensor.data) + first,
                numbers.size(), numbers.begin());
  };
  switch (tensor.type) {
  case QoptFloat32:
    return read(float());
  case QoptFloat16:
    return read(_Float16());
  case QoptFloat64:
    return read(double());
  case QoptBool:
  case QoptUInt8:
    return read(uint8_t());
  case QoptInt8:
    return read(int8_t());
  case QoptInt16:
    return read(int16_t());
  case QoptInt32:
    return read(int32_t());
  case QoptInt64:
    return read(int64_t());
  }
}

llvm::Error qopt::runNext(qopt_runtime::Session &session,
                          ArrayRef<Array> inputs,
                          function_ref<void(ArrayRef<QoptTensor>)> consume,
                          size_t entry) {
  if (llvm::Error error = checkInterrupt())
    return error;
  auto views = llvm::map_to_vector(inputs, std::mem_fn(&Array::view));
  auto once = [&] {
    return session.run(views.data(), views.size(), consume, entry);
  };
  return checkRuntime(once() || (session.reset() && once()));
}

static size_t countBytes(const Sample &sample) {
  size_t bytes = 0;
  for (const Array &array :
       llvm::concat<const Array>(sample.inputs, sample.results))
    bytes += array.data.size();
  return bytes;
}

bool Samples::isFull() const {
  if (keepsAll)
    return false;
  size_t count = kept.size();
  return count > greatestCount ||
         (count > leastCount && bytes > greatestBytes) ||
         (!isSequence && count > usualCount && bytes > leastBytes);
}

void Samples::offer(ArrayRef<QoptTensor> inputs, ArrayRef<QoptTensor> results,
                    size_t entry) {
  offered.resize(std::max(offered.size(), entry + 1));
  if (offered[entry]++ % stride != 0 || (isSequence && isFull()))
    return;
  Sample &sample = kept.emplace_back();
  sample.entry = entry;
  llvm::append_range(sample.inputs, llvm::map_range(inputs, Array::copy));
  llvm::append_range(sample.results, llvm::map_range(results, Array::copy));
  bytes += countBytes(sample);
  if (isSequence || !isFull())
    return;

  std::vector<Sample> all = std::exchange(kept, {});
  bytes = 0;
  stride *= 2;
  std::vector<size_t> passed(offered.size());
  for (Sample &old : all)
    if (passed[old.entry]++ % 2 == 0)
      bytes += countBytes(kept.emplace_back(std::move(old)));
}
