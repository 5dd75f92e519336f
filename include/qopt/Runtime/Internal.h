//===- Internal.h - What only the compiler asks of the runtime ------------===//
//
// This header is not installed, and may change from version to version.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_INTERNAL_H
#define QOPT_RUNTIME_INTERNAL_H

#include "qopt/Runtime/Runtime.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace qopt_runtime {

/// Host code that does the tasks from `begin` up to, and without, `end`.
using Kernel = void (*)(void *const *buffers, const int64_t *symbols,
                        int64_t begin, int64_t end);

/// Checks a plan against its constants and kernels. The constants, each with
/// padding after it, and the kernels' code must outlive the model.
QOPT_API QoptModel *createModel(std::string_view plan,
                                const std::vector<const void *> &constants,
                                const std::vector<Kernel> &kernels);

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

/// What an observer has seen in all the runs of a context that succeeded.
struct Observation {
  std::string name;
  /// The range of the values, widened to include zero.
  float min = 0, max = 0;
  /// The moving average of each run's range, which `rate` weights the latest
  /// run in. With a `rate` of 0 there is none.
  float rate = 0, averageMin = 0, averageMax = 0;
  /// Counts of values, by the upper 16 bits of their encoding. In a large
  /// tensor, all but the outermost values are estimated from a sample.
  std::vector<uint64_t> histogram = std::vector<uint64_t>(histogramBins);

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

/// The time of one step on the host, or of one node of a delegate.
struct Timing {
  std::string layer, what;
  bool isDelegated;
  double microseconds;
};

/// Runs `runs` times on `inputs`, and gives the mean times in the order they
/// were spent. The state is reset before each run.
QOPT_API bool profile(const QoptModel *model, size_t threads,
                      const QoptTensor *inputs, size_t numInputs, size_t runs,
                      bool (*isInterrupted)(), std::vector<Timing> &result);

//===----------------------------------------------------------------------===//
// Saved models
//===----------------------------------------------------------------------===//

inline constexpr const char *planFile = "plan.bin";
inline constexpr const char *weightsFile = "weights.bin";
inline constexpr const char *kernelsFile = "kernels.so";
/// A new save is complete once it lies in this subfolder. Its files then move
/// up one by one, the plan last, so a reader looks here first.
inline constexpr const char *incomingFolder = ".qopt-incoming";
/// An array of `Kernel`s that ends in null.
inline constexpr const char *kernelsSymbol = "qopt_kernels";

/// The start of the plan's file, in little-endian order. The plan follows, and
/// then the notes. Digests are XXH3's of 64 bits.
struct SavedHeader {
  static constexpr std::array<char, 8> expectedMagic{'Q', 'O', 'P', 'T',
                                                     'M', 'O', 'D', 'L'};
  static constexpr uint32_t latestVersion = 2;

  std::array<char, 8> magic = expectedMagic;
  uint32_t version = latestVersion;
  /// The kernels need x86-64-v`level`; 0 if there are none.
  uint32_t level = 0;
  uint64_t planBytes = 0, weightsBytes = 0;
  /// The digest of the digests of the constants, in their order.
  uint64_t weightsDigest = 0;
  uint64_t kernelsDigest = 0;
  /// Of the whole file, with 0 in this place.
  uint64_t digest = 0;
  uint64_t reserved = 0;
};

/// Whether the file `name` is the plan of the model saved in `folder`, or one
/// that this plan has the digest of. It does not look at an incoming save.
QOPT_API bool isPartOfSave(const std::string &folder, const char *name);

/// The highest level of x86-64 that this processor has; 0 if it is another.
QOPT_API uint32_t getProcessorLevel();

/// What the front end saved with the model; the runtime does not read it.
QOPT_API std::string_view getNotes(const QoptModel *model);

/// The bytes of the weights and the plan.
QOPT_API size_t getSize(const QoptModel *model);

} // namespace qopt_runtime

#endif // QOPT_RUNTIME_INTERNAL_H
