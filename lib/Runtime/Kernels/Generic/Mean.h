//===- Mean.h - A mean that sums in 64 bits -------------------------------===//

#ifndef QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H
#define QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H

#include "Runtime/Core/LoadedDelegate.h"

namespace qopt_runtime {

/// Of int8 or of floats.
class Mean final : public LoadedDelegate {
public:
  Mean(const SizedDelegate &sized, Engine &engine);

  void run(void *const *buffers) override;
  void appendTimings(std::vector<Timing> &timings,
                     double microseconds) const override;

private:
  void addBlock(const void *input, size_t block);

  const qopt_plan::NodeT &node;
  const qopt_plan::ValueT &from, &to;
  const Shape inputShape, outputShape;
  Engine &engine;
  /// The input, if it is a constant.
  const void *constant = nullptr;
  size_t inputBuffer = 0, outputBuffer;
  /// The dimensions from `blockStart` on are a block, whose rows are summed.
  size_t blockStart, rows = 1, columns = 1;
  /// One for each element of the result. Sums of bytes are exact.
  std::vector<double> sums;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_KERNELS_GENERIC_MEAN_H
