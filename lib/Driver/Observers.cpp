//===- Observers.cpp - Gather statistics for another runner ---------------===//

#include "qopt-c/Observers.h"

#include "qopt/Driver/Executable.h"
#include "qopt/Runtime/Observer.h"
#include "qopt/Support/Error.h"

#include "mlir/ExecutionEngine/CRunnerUtils.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

/// Each thread runs batches of its own.
static thread_local std::map<std::string, qopt_runtime::Observer> observers;

template <typename T>
static DynamicMemRefType<T> readBuffer(int64_t rank, const void *descriptor) {
  return DynamicMemRefType<T>(
      ::UnrankedMemRefType<T>{rank, const_cast<void *>(descriptor)});
}

static std::string readText(int64_t rank, const void *descriptor) {
  DynamicMemRefType<char> text = readBuffer<char>(rank, descriptor);
  return {text.data + text.offset, static_cast<size_t>(text.sizes[0])};
}

static bool report(llvm::Error error) {
  if (!error)
    return true;
  llvm::errs() << "qopt: " << llvm::toString(std::move(error)) << '\n';
  return false;
}

bool qoptObserve(int64_t nameRank, const void *name, int64_t rank,
                 const void *floats, int64_t axis, float rate,
                 int32_t isOptional) {
  std::string key = readText(nameRank, name);
  DynamicMemRefType<float> values = readBuffer<float>(rank, floats);
  ArrayRef<int64_t> shape(values.sizes, rank);
  if (observers.try_emplace(key, key, rate)
          .first->second.observe(
              values.data + values.offset, llvm::product_of(shape),
              axis < 0 ? 0 : shape[axis],
              llvm::product_of(shape.drop_front(axis + 1)), isOptional != 0))
    return true;
  observers.clear();
  return report(makeError("'{0}' holds NaN or infinity", key));
}

bool qoptEndBatch(int64_t pathRank, const void *path, int64_t modelRank,
                  const void *modelDigest, int64_t graphRank,
                  const void *graphDigest) {
  Statistics batch{
      {readText(modelRank, modelDigest), readText(graphRank, graphDigest)},
      1,
      {}};
  for (auto &[name, observer] : std::exchange(observers, {})) {
    observer.commitRun();
    addObservation(batch, observer);
  }
  static std::mutex mutex;
  static std::map<std::string, Statistics> files;
  std::scoped_lock lock(mutex);
  std::string file = readText(pathRank, path);
  auto [all, isNew] = files.try_emplace(file, batch);
  return (isNew || report(all->second.merge(batch))) &&
         report(all->second.save(file));
}
