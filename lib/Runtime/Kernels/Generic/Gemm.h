//===- Gemm.h - Convs and linears that the runtime computes ---------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H

#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

/// Whether the runtime's own kernels take the delegate of a `RunGemm` step.
bool hasGemmKernel(InstructionSet instructions, const qopt_plan::PlanT &plan,
                   const qopt_plan::DelegateT &delegate);

/// Runs the layers of a `RunGemm` step in the runtime's own kernels. With
/// integer weights by channel, they give the same sums as XNNPACK's.
std::unique_ptr<LoadedDelegate> loadGemms(const qopt_plan::StepT &step,
                                          const SizedDelegate &sized,
                                          Engine &engine);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_GEMM_H
