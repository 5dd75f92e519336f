//===- CheckValues.h - Steps that stop a run ------------------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_CHECKVALUES_H
#define QOPT_LIB_RUNTIME_CORE_CHECKVALUES_H

#include "Model.h"

namespace qopt_runtime {

/// Throws unless each of `count` indices is within `limit`.
void checkIndices(const qopt_plan::IndexCheckT &check, const std::string &layer,
                  const void *indices, size_t count, int64_t limit);

/// Throws unless each of `count` floats is in range. The error tells which of
/// the run's `inputs` may be the cause.
void checkRange(const LoadedEntry &entry, const qopt_plan::RangeCheckT &check,
                const std::string &layer, const void *floats, size_t count,
                const QoptTensor *inputs);

/// Copies `count` floats, in hardly more time than `memcpy`. If it returns
/// true, they would pass `checkRange`.
bool copyAndCheckRange(const qopt_plan::RangeCheckT &check, void *to,
                       const void *from, size_t count);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_CHECKVALUES_H
