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

class Gemm final : public LoadedDelegate {
public:
  static bool hasKernel(InstructionSet instructions,
                        const qopt_plan::NodeT &node);

  Gemm(const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override;
  void appendTimings(std::vector<Timing> &timings,
                     double microseconds) const override;

private:
  void pack(const SizedDelegate &sized);
  void splitWork();

  const qopt_plan::NodeT &node;
  Engine &engine;
  /// Among the step's buffers. The input of a dynamic linear is in float.
  size_t inputBuffer, outputBuffer;
  GemmProblem problem{};
  const GemmKernel *kernel = nullptr;
  size_t threads, scratchOfThread = 0;
  /// A task multiplies a block of rows by a share of the panels.
  size_t rowsOfBlock = 0, shares = 0;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H
