//===- FloatResult.h - A static layer with a float result -----------------===//

#ifndef QOPT_LIB_RUNTIME_XNNPACK_FLOATRESULT_H
#define QOPT_LIB_RUNTIME_XNNPACK_FLOATRESULT_H

#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

/// Whether `delegate` is one conv or linear from int8 to float, which XNNPACK's
/// subgraphs lack.
bool hasFloatResult(const qopt_plan::DelegateT &delegate);

/// Runs such a delegate on XNNPACK.
std::unique_ptr<LoadedDelegate> loadFloatResult(const SizedDelegate &sized,
                                                Engine &engine);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_XNNPACK_FLOATRESULT_H
