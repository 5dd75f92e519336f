//===- Attention.h - Scaled dot-product attention -------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTION_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTION_H

#include "AttentionKernel.h"
#include "Runtime/Core/Memory.h"
#include "Runtime/Core/ThreadPool.h"

namespace qopt_runtime {

/// Works a head and a block of queries at a time, so that the scores stay in
/// the cache, and reads no key after the last that the mask shows.
void attend(const AttentionProblem &problem, void *const *buffers,
            const ThreadPool &pool, Memory &scratch);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_ATTENTION_H
