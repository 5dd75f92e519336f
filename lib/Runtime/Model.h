//===- Model.h - A plan with its weights and kernels ----------------------===//

#ifndef QOPT_LIB_RUNTIME_MODEL_H
#define QOPT_LIB_RUNTIME_MODEL_H

#include "ArenaLayout.h"
#include "PackedWeights.h"

#include "qopt/Runtime/Internal.h"
#include "qopt/Runtime/Plan_generated.h"

#include <deque>

namespace qopt_runtime {

/// Throws `message` unless `condition` holds. The C API catches it.
inline void require(bool condition, const char *message) {
  if (!condition)
    throw std::runtime_error(message);
}

/// Throws unless `bytes` holds a plan.
const qopt_plan::Plan &verifyPlan(std::string_view bytes);

size_t getElementSize(QoptType type);

/// Whose kernels multiply bytes: XNNPACK's, or the runtime's own.
enum class KernelFamily : uint8_t { Xnnpack, Avx2, Vnni };

struct Model {
  /// Throws unless every index in the plan is in bounds. What depends on sizes
  /// is checked by `Layout`.
  Model(std::string_view planBytes, std::vector<const void *> constants,
        std::vector<Kernel> kernels);
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;

  /// Throws unless the constant exists and has `bytes`.
  const void *getConstant(size_t index, uint64_t bytes) const;

  /// Null if the model leaves this input as it is.
  const qopt_plan::WrittenInput *findWrittenInput(size_t index) const;

  /// Keeps the files of a saved model mapped.
  std::shared_ptr<void> files;
  std::string_view notes;
  size_t size;

  qopt_plan::PlanT plan;
  std::vector<const void *> constants;
  std::vector<Kernel> kernels;
  std::vector<QoptTensor> inputs, outputs;
  /// For each buffer; the sizes are 0.
  std::vector<Lifetime> lifetimes;
  /// For each input, the step that checks its range before anything else uses
  /// it; else null.
  std::vector<const qopt_plan::StepT *> inputChecks;
  /// For each delegate.
  mutable std::deque<PackedWeights> packedWeights;
  /// Fixed here, since it decides how the weights are packed.
  KernelFamily kernelFamily;

private:
  void checkSizes() const;
  void checkStep(const qopt_plan::StepT &step) const;
  QoptTensor describe(const qopt_plan::TensorT &tensor);
  void findLifetimes();
  void findInputChecks();

  std::deque<std::vector<int64_t>> shapes;
};

std::shared_ptr<Model> loadModel(const std::string &folder);

/// A saved model without kernels, from the contents of its files. It reads the
/// weights where they lie.
std::shared_ptr<Model> openModel(std::string_view planFile,
                                 std::string_view weightsFile);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_MODEL_H
