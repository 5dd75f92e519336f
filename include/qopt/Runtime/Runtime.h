//===- Runtime.h - The C API that runs compiled models --------------------===//
//
// The runtime depends on XNNPACK alone. No function throws or aborts: one that
// fails returns null or false, and `qoptLastError` says why.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_RUNTIME_H
#define QOPT_RUNTIME_RUNTIME_H

// NOLINTBEGIN(modernize-*): this header is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QOPT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// A compiled model. It never changes, so threads may share it.
typedef struct QoptModel QoptModel;

/// The threads and memory to run a model with. One thread may use it at a time.
typedef struct QoptContext QoptContext;

/// Host code that does the tasks from `begin` up to, and without, `end`.
typedef void (*QoptKernel)(void *const *buffers, int64_t begin, int64_t end);

enum { QoptHistogramBins = 1 << 16 };

/// What an observer has seen in all the runs of a context.
typedef struct QoptObservation {
  const char *name;
  /// The range of the values, widened to include zero.
  float min, max;
  /// The moving average of each run's range, which `rate` weights the latest
  /// run in. With a `rate` of 0 there is none.
  float rate, averageMin, averageMax;
  /// Counts of values, by the upper 16 bits of their encoding. In a large
  /// tensor, all but the outermost values are estimated from a sample.
  const uint64_t *histogram;
} QoptObservation;

/// Why the last call that failed on this thread did so.
QOPT_API const char *qoptLastError(void);

/// Checks a plan against its weights and kernels. It copies none of the three,
/// so they must outlive the model.
QOPT_API QoptModel *qoptModelCreate(const void *plan, size_t planSize,
                                    const void *weights, size_t weightsSize,
                                    const QoptKernel *kernels,
                                    size_t numKernels);
QOPT_API void qoptModelFree(QoptModel *model);

/// Packs the weights and starts the threads. With 0 `threads`, it takes one for
/// each processor that the process may use. The model must outlive the context.
QOPT_API QoptContext *qoptContextCreate(const QoptModel *model, size_t threads);
QOPT_API void qoptContextFree(QoptContext *context);

/// Runs the model on contiguous tensors, with the sizes that its plan gives.
QOPT_API bool qoptRun(QoptContext *context, const void *const *inputs,
                      void *const *outputs);

QOPT_API size_t qoptNumObservers(const QoptContext *context);

/// The result points into the context, and changes with each run.
QOPT_API bool qoptGetObservation(const QoptContext *context, size_t index,
                                 QoptObservation *result);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif // QOPT_RUNTIME_RUNTIME_H
