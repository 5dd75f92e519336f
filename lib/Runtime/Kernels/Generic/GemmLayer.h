//===- GemmLayer.h - A conv or linear with its kernel and packed weights --===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMLAYER_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMLAYER_H

#include "GemmKernel.h"
#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

GemmAxis describeAxis(const qopt_plan::Window &window, size_t input,
                      size_t output);

struct GemmLayer {
  /// Packs the weights, unless the model has done so before. Throws if they
  /// are to have safe chains of `chainLength`, and do not.
  GemmLayer(const SizedDelegate &sized, const qopt_plan::NodeT &node,
            size_t chainLength, const ThreadPool &pool);

  size_t countPanels() const {
    return divideUp(problem.outChannels, problem.layout.panelWidth);
  }

  const qopt_plan::NodeT &node;
  /// Among the step's buffers. The input of a dynamic linear is in float.
  size_t inputBuffer, outputBuffer;
  GemmProblem problem;
  const GemmKernel *kernel = nullptr;
  /// For a dynamic conv.
  decltype(&quantizeImage8) quantizeImage = nullptr;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMMLAYER_H
