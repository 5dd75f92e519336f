//===- Gemm.h - A conv or linear that the runtime computes ----------------===//
//
// These kernels take the place of XNNPACK's where they are faster, and give the
// same bits.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H

#include "GemmKernel.h"
#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

class Gemm {
public:
  Gemm(const SizedDelegate &sized, const qopt_plan::NodeT &node,
       Engine &engine);

  void run(void *const *buffers);

  const qopt_plan::NodeT &node;

private:
  void pack(const SizedDelegate &sized);
  void splitWork();

  Engine &engine;
  /// Among the step's buffers. The input of a dynamic linear is in float.
  size_t inputBuffer, outputBuffer;
  GemmProblem problem{};
  const GemmKernel *kernel = nullptr;
  size_t threads, scratchOfThread = 0;
  /// A task multiplies a block of rows by a share of the panels.
  size_t rowsOfBlock = 0, shares = 0;
};

/// Runs each layer of the delegate as a `Gemm`.
std::unique_ptr<LoadedDelegate> loadGemms(const SizedDelegate &sized,
                                          Engine &engine);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H
