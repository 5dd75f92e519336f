//===- Runtime.h - The C API that runs saved models -----------------------===//
//
// The runtime depends on XNNPACK alone. No function throws or aborts: one that
// fails returns null or false, and `qoptLastError` says why.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_RUNTIME_RUNTIME_H
#define QOPT_RUNTIME_RUNTIME_H

// NOLINTBEGIN(modernize-*, performance-enum-size): this header is C.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QOPT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// A model and its weights. Any number of threads may use it at once.
typedef struct QoptModel QoptModel;

/// The threads, the memory and the state to run a model with. One thread may
/// use it at a time.
typedef struct QoptContext QoptContext;

typedef enum QoptType {
  QoptFloat32,
  QoptFloat16,
  QoptFloat64,
  /// A byte that holds 0 or 1.
  QoptBool,
  QoptInt8,
  QoptInt16,
  QoptInt32,
  QoptInt64,
  QoptUInt8
} QoptType;

/// A contiguous tensor in row-major order.
typedef struct QoptTensor {
  const char *name;
  QoptType type;
  size_t rank;
  const int64_t *shape;
  const void *data;
} QoptTensor;

/// Why the last call that failed on this thread did so.
QOPT_API const char *qoptLastError(void);

/// As NumPy names it, such as "float32". Null if there is no such type.
QOPT_API const char *qoptTypeName(QoptType type);

/// The bytes of a tensor's elements; 0 if a size is dynamic.
QOPT_API size_t qoptByteSize(const QoptTensor *tensor);

/// Checks and loads a saved model. It holds native code, so it must be trusted
/// as a shared library is.
QOPT_API QoptModel *qoptModelLoad(const char *folder);

/// A loaded model stands for its first entry. This gives a handle on the same
/// model that stands for the entry `name`, and that must be freed too.
QOPT_API QoptModel *qoptModelEntry(const QoptModel *model, const char *name);

/// The name of an entry; null past the last. It lasts as long as the model.
QOPT_API const char *qoptEntryName(const QoptModel *model, size_t index);

/// Its contexts stay usable.
QOPT_API void qoptModelFree(QoptModel *model);

QOPT_API size_t qoptNumInputs(const QoptModel *model);
QOPT_API size_t qoptNumOutputs(const QoptModel *model);

/// A description without data, in which a dynamic size is -1. It lasts as long
/// as the model.
QOPT_API const QoptTensor *qoptGetInput(const QoptModel *model, size_t index);
QOPT_API const QoptTensor *qoptGetOutput(const QoptModel *model, size_t index);

/// Whether the model changes this input, as it may a cache that is passed in.
QOPT_API bool qoptWritesInput(const QoptModel *model, size_t index);

/// With 0 `threads`, it takes one for each processor that the process may use.
/// The first context of a model packs the weights, which the others share.
QOPT_API QoptContext *qoptContextCreate(const QoptModel *model, size_t threads);
QOPT_API void qoptContextFree(QoptContext *context);

/// A context calls the entry of the handle that it was made from, until this
/// names another. All entries share the context's state.
QOPT_API bool qoptSelectEntry(QoptContext *context, const char *name);

/// Keeps the state.
QOPT_API bool qoptSetThreads(QoptContext *context, size_t threads);

/// Takes the inputs in the model's order; their names are not read. It fills in
/// `outputs`, which point into the context until the next call with it. A run
/// at sizes that were recently used allocates nothing, unless a size depends on
/// the data.
QOPT_API bool qoptRun(QoptContext *context, const QoptTensor *inputs,
                      size_t numInputs, QoptTensor *outputs, size_t numOutputs);

/// A run never writes to the caller's memory. This gives the elements that the
/// last run left in an input for which `qoptWritesInput` holds, to copy over
/// that input. They last as long as the outputs.
QOPT_API const void *qoptGetWrittenInput(const QoptContext *context,
                                         size_t index);

/// Returns the state, such as a KV cache, to what it was when compiled.
QOPT_API bool qoptReset(QoptContext *context);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, performance-enum-size)

#endif // QOPT_RUNTIME_RUNTIME_H
