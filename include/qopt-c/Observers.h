//===- Observers.h - What a model calls while it is calibrated ----*- C -*-===//
//
// `--qopt-lower-to-observer-calls` makes a model call these functions, so that
// any runner can calibrate it. libQoptCompiler has them, and a runner may bring
// its own.
//
// Buffers are contiguous, and come as MLIR passes unranked memrefs: a rank, and
// the address of a descriptor. Texts are buffers of bytes. A function that
// fails prints why, and returns false.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_C_OBSERVERS_H
#define QOPT_C_OBSERVERS_H

// NOLINTBEGIN(modernize-deprecated-headers): this is C.
#include <stdbool.h>
#include <stdint.h>
// NOLINTEND(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

/// Adds floats to what the current batch has seen of the value `name`. The
/// arguments after them are those of `quant_pattern.observe`; `axis` is -1 and
/// `rate` 0 if it has none.
bool qoptObserve(int64_t nameRank, const void *name, int64_t rank,
                 const void *floats, int64_t axis, float rate,
                 int32_t isOptional);

/// Ends this thread's batch, and writes the statistics of all batches so far to
/// `path`. The digests tie them to the model.
bool qoptEndBatch(int64_t pathRank, const void *path, int64_t modelRank,
                  const void *modelDigest, int64_t graphRank,
                  const void *graphDigest);

#ifdef __cplusplus
}
#endif

#endif // QOPT_C_OBSERVERS_H
