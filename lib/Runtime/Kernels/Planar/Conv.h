//===- Conv.h - A float conv on channels-first tensors --------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONV_H
#define QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONV_H

#include "ConvKernel.h"
#include "Runtime/Core/Memory.h"
#include "Runtime/Core/ThreadPool.h"

namespace qopt_runtime {

/// Deals blocks of pixels out among the threads. The result is not empty.
void convolve(const ConvProblem &problem, void *const *buffers,
              const ThreadPool &pool, Memory &scratch);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_PLANAR_CONV_H
