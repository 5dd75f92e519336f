//===- Model.h - A plan with its weights and kernels ----------------------===//

#ifndef QOPT_LIB_RUNTIME_MODEL_H
#define QOPT_LIB_RUNTIME_MODEL_H

#include "qopt/Runtime/Plan_generated.h"
#include "qopt/Runtime/Runtime.h"

#include <vector>

namespace qopt_runtime {

/// Throws `message` unless `condition` holds. The C API catches it.
inline void require(bool condition, const char *message) {
  if (!condition)
    throw std::runtime_error(message);
}

class Model {
public:
  /// Throws unless every buffer and every index of a step is in bounds.
  Model(const void *planData, size_t planSize, const void *weights,
        size_t weightsSize, std::vector<QoptKernel> kernels);

  const char *getWeights(const qopt_plan::Buffer &buffer) const {
    return weights + buffer.offset();
  }

  qopt_plan::PlanT plan;
  std::vector<QoptKernel> kernels;

private:
  void checkBuffer(const qopt_plan::Buffer &buffer) const;
  void checkDelegate(const qopt_plan::DelegateT &delegate,
                     const qopt_plan::StepT &step) const;
  void checkStep(const qopt_plan::StepT &step) const;

  const char *weights;
  size_t weightsSize;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_MODEL_H
