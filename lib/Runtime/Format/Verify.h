//===- Verify.h - What the runtime takes on trust once it is checked ------===//

#ifndef QOPT_LIB_RUNTIME_FORMAT_VERIFY_H
#define QOPT_LIB_RUNTIME_FORMAT_VERIFY_H

#include "qopt/Runtime/Format/Plan_generated.h"

#include <stdexcept>
#include <string_view>

namespace qopt_runtime {

using Shape = std::vector<size_t>;

/// Of a value in a delegate.
inline constexpr size_t maxRank = 6;
inline constexpr size_t maxBuffersOfEpilogue = 48;

/// Throws `message` unless `condition` holds. The C API catches it.
inline void require(bool condition, const char *message) {
  if (!condition)
    throw std::runtime_error(message);
}

/// Throws above 1 TiB.
size_t getByteSize(const Shape &shape, size_t elementSize);
/// The bytes of a value's elements.
size_t getByteSize(const qopt_plan::ValueT &value, const Shape &shape);

/// Throws unless `bytes` holds a plan.
const qopt_plan::Plan &verifyPlan(std::string_view bytes);

/// A plan of any version, in the form of the latest. Throws unless every index
/// in it is in bounds. What depends on sizes is checked by `Layout`.
qopt_plan::PlanT readPlan(std::string_view bytes, size_t numKernels);

/// Gives a plan of version 1 its entry. Nothing is checked yet.
void addEntryToVersion1(qopt_plan::PlanT &plan);
/// Then, once the plan is checked, cuts out the steps for the runtime's own
/// kernels.
void selectKernelsInVersion1(qopt_plan::PlanT &plan);

/// Throws unless each value is made once and before it is read, and each node
/// has operands of the number and the types that it takes.
void checkDataFlow(const qopt_plan::DelegateT &delegate);

/// Throws unless the operands of each node give its result's shape. `shapes`
/// has one for each value, and none of them is empty.
void checkShapes(const qopt_plan::DelegateT &delegate,
                 const std::vector<Shape> &shapes);

/// The same for the tensors of a `Convolve` step.
void checkShapes(const qopt_plan::ConvT &conv, const Shape &input,
                 const Shape &weight, const Shape &result);

inline bool isDynamic(const qopt_plan::ValueT &value) {
  return value.type == qopt_plan::ValueType::DynamicRows ||
         value.type == qopt_plan::ValueType::DynamicImages;
}

inline bool runsDelegate(const qopt_plan::StepT &step) {
  return step.action == qopt_plan::Action::RunDelegate ||
         step.action == qopt_plan::Action::RunGemm ||
         step.action == qopt_plan::Action::RunMean;
}

/// Whether `node` is a float conv with few output channels in a group, and not
/// depthwise.
bool isNarrowConv(const qopt_plan::PlanT &plan,
                  const qopt_plan::DelegateT &delegate,
                  const qopt_plan::NodeT &node);

/// Whether a step of `RunGemm` or of `RunMean` can have this node.
bool suitsStep(qopt_plan::Action action, const qopt_plan::PlanT &plan,
               const qopt_plan::DelegateT &delegate,
               const qopt_plan::NodeT &node);

/// The value that `node` reads, or for a dynamic one, that is quantized for it.
uint32_t findInput(const qopt_plan::DelegateT &delegate,
                   const qopt_plan::NodeT &node);

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_FORMAT_VERIFY_H
