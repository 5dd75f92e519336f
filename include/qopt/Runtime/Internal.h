//===- Internal.h - What only the compiler asks of the runtime ------------===//
//
// This header is not installed, and may change from version to version.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_INTERNAL_H
#define QOPT_RUNTIME_INTERNAL_H

#include "qopt/Runtime/Format/Files.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace qopt_runtime {

/// Checks a plan against its constants and kernels. The constants, each with
/// padding after it, and the kernels' code must outlive the model.
QOPT_API QoptModel *createModel(std::string_view plan,
                                const std::vector<const void *> &constants,
                                const std::vector<Kernel> &kernels);

struct Free {
  void operator()(void *bytes) const { std::free(bytes); }
};
using OwnedBytes = std::unique_ptr<void, Free>;

/// `qoptRun`, with fewer copies. It reads a large input where that lies, and a
/// little beyond it within the same page. It makes a large output in memory of
/// its own, which it puts at the output's place in `owned`. Without `owned`
/// it does neither.
QOPT_API bool runWithoutCopies(QoptContext *context, const QoptTensor *inputs,
                               size_t numInputs, QoptTensor *outputs,
                               size_t numOutputs, OwnedBytes *owned);

/// While one of these lives, a `fork` in another thread waits. The child would
/// else inherit locks that nobody releases, and state that is half updated.
/// They nest.
struct QOPT_API ForkDelay {
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay &) = delete;
  ForkDelay &operator=(const ForkDelay &) = delete;
};

inline constexpr size_t histogramBins = 1 << 16;
/// Those of one sign and exponent.
inline constexpr size_t binsOfOctave = 1 << 7;

/// What an observer has seen in all the runs of a context that succeeded.
struct Observation {
  std::string name;
  /// The range of the values, widened to include zero.
  float min = 0, max = 0;
  /// The moving average of each run's range, which `rate` weights the latest
  /// run in. With a `rate` of 0 there is none.
  float rate = 0, averageMin = 0, averageMax = 0;
  /// Counts of values, by the upper 16 bits of their encoding. In a large
  /// tensor, all but the outermost values are estimated from a sample. An
  /// octave without any is empty.
  std::vector<std::vector<uint64_t>> histogram{histogramBins / binsOfOctave};

  struct Channel {
    float min = 0, max = 0;
    double sum = 0, sumOfSquares = 0;
  };
  /// Empty unless the plan asks for them. Each has seen `channelCount` values.
  std::vector<Channel> channels;
  uint64_t channelCount = 0;
};

/// Null past the last observer.
QOPT_API const Observation *getObservation(const QoptContext *context,
                                           size_t index);

/// What runs a step: XNNPACK, one of the runtime's own kernels, or code that
/// LLVM has generated.
inline constexpr const char *xnnpackEngine = "xnnpack", *ownEngine = "qopt",
                            *generatedEngine = "llvm";

/// What runs each layer of a step that is no plain kernel, on this processor.
QOPT_API std::map<std::string, const char *>
listEngines(const QoptModel *model);

/// The time of one step on the host, or of one node of a delegate.
struct Timing {
  std::string layer, what;
  const char *engine;
  bool isDelegated;
  double microseconds;
};

/// Runs `runs` times on `inputs`, and gives the mean times in the order of the
/// steps, each once. The state is reset before each run.
QOPT_API bool profile(const QoptModel *model, size_t threads,
                      const QoptTensor *inputs, size_t numInputs, size_t runs,
                      bool (*isInterrupted)(), std::vector<Timing> &result);

/// The newest target that this processor has all the features of.
QOPT_API const mlir::qopt::Target &getHostTarget();

/// Those that the affinity mask and the cgroups' quotas let this process keep
/// busy. `root` holds the folders `proc` and `sys`.
QOPT_API size_t countProcessors(const std::string &root = "/");

/// What the front end saved with the model; the runtime does not read it.
QOPT_API std::string_view getNotes(const QoptModel *model);

/// Whether a run can depend on the runs before it.
QOPT_API bool hasState(const QoptModel *model);

/// Whether a run leaves anything in its context: state, or what observers saw.
QOPT_API bool remembersRuns(const QoptModel *model);

/// All of the context's state, for a context of the same model to take.
QOPT_API bool readState(QoptContext *context, std::string &bytes);
QOPT_API bool writeState(QoptContext *context, std::string_view bytes);

/// The contents of the files that the model was loaded from, by their names.
QOPT_API std::map<std::string, std::string_view>
listFiles(const QoptModel *model);

/// A size that the inputs of a call set.
struct DynamicSize {
  std::string name;
  int64_t min, max;
};
QOPT_API std::vector<DynamicSize> listDynamicSizes(const QoptModel *model);

/// Those of the inputs that the model was compiled with.
QOPT_API bool getExampleShapes(const QoptModel *model,
                               std::vector<std::vector<size_t>> &shapes);

/// The name of the oldest processor that the model runs on.
QOPT_API const char *getTarget(const QoptModel *model);

/// How many weights have been packed so far.
QOPT_API size_t countPackedWeights(const QoptModel *model);

/// The bytes of the weights and the plan.
QOPT_API size_t getSize(const QoptModel *model);

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_INTERNAL_H
