//===- Mean.h - An int8 mean that sums in 64 bits -------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H

#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

class Mean final : public LoadedDelegate {
public:
  explicit Mean(const SizedDelegate &sized);

  void run(void *const *buffers) override;
  void appendTimings(std::vector<Timing> &timings,
                     double microseconds) const override;

private:
  const qopt_plan::NodeT &node;
  const qopt_plan::ValueT &from, &to;
  const Shape inputShape, outputShape;
  /// The input, if it is a constant.
  const void *constant = nullptr;
  size_t inputBuffer = 0, outputBuffer;
  /// One for each element of the result.
  std::vector<int64_t> sums;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H
