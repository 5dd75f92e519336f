//===- LoadedDelegate.h - A delegate at fixed sizes -----------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_LOADEDDELEGATE_H
#define QOPT_LIB_RUNTIME_CORE_LOADEDDELEGATE_H

#include "Sizes.h"
#include "ThreadPool.h"

namespace qopt_runtime {

/// What the steps of a context share. They never run at the same time.
struct Engine {
  Engine(size_t threads, bool profiles) : pool(threads), profiles(profiles) {}

  ThreadPool pool;
  /// XNNPACK's memory for the values within subgraphs. The first one makes it.
  std::shared_ptr<void> workspace;
  /// For the runtime's own kernels.
  Memory scratch, image;
  /// Stands for the GEMM step that ran last.
  const void *lastGemm = nullptr;
  bool profiles;
};

/// A delegate with the shapes of its values, which are checked and not empty.
struct SizedDelegate {
  const Model &model;
  const qopt_plan::DelegateT &delegate;
  std::vector<Shape> shapes;

  /// Which of the step's buffers holds `value`. Throws if none does.
  size_t getBuffer(uint32_t value) const;
};

/// The kernel after a GEMM, which has a task for each row of the GEMM's result.
struct Epilogue {
  /// Finishes some rows, with `result` in place of the first buffer.
  void run(void *result, size_t begin, size_t end) const;

  Kernel kernel;
  const std::vector<void *> &buffers;
  const int64_t *symbols;
};

/// A step that runs a delegate, on XNNPACK or in a kernel of the runtime's.
class LoadedDelegate {
public:
  /// Null if all results are empty at these sizes.
  static std::unique_ptr<LoadedDelegate>
  load(const qopt_plan::StepT &step, const Sizes &sizes, Engine &engine);
  virtual ~LoadedDelegate() = default;

  virtual void run(void *const *buffers) = 0;

  /// Unless this is 0, the step is to run with its epilogue, and never writes
  /// to the buffer between the two.
  virtual size_t countRowsOfEpilogue() const { return 0; }
  virtual void runWithEpilogue(void *const *, const Epilogue &) {}

  /// About what it holds that grows with the sizes.
  size_t ownBytes = 0;

  /// Appends the times of the last run, if the engine profiles. The whole of it
  /// took `microseconds`.
  virtual void appendTimings(std::vector<Timing> &timings,
                             double microseconds) const = 0;
};

/// Whether `step` runs in a kernel of the runtime's on this processor.
bool runsOwnKernel(const Model &model, const qopt_plan::StepT &step);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_LOADEDDELEGATE_H
