//===- LongMean.h - Means of many adjacent bytes --------------------------===//

#ifndef QOPT_LIB_RUNTIME_LONGMEAN_H
#define QOPT_LIB_RUNTIME_LONGMEAN_H

#include "Sizes.h"

namespace qopt_runtime {

/// An int8 mean that XNNPACK gets wrong: with SSSE3 or AVX2, its sums of
/// adjacent elements wrap around in 16 bits. Before SSSE3 it has no kernel.
class LongMean {
public:
  static bool isNeeded(const qopt_plan::DelegateT &delegate,
                       const qopt_plan::NodeT &node,
                       const std::vector<Shape> &shapes);

  LongMean(const qopt_plan::DelegateT &delegate, const qopt_plan::NodeT &node,
           const std::vector<Shape> &shapes);

  void run(const void *input, void *output);

private:
  const qopt_plan::ValueT &from, &to;
  const Shape inputShape, outputShape;
  /// One for each element of the result.
  std::vector<int64_t> sums;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_LONGMEAN_H
