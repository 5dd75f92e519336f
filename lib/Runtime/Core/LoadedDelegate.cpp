//===- LoadedDelegate.cpp - A delegate at fixed sizes ---------------------===//

#include "LoadedDelegate.h"
#include "Runtime/Kernels/Generic/Gemm.h"
#include "Runtime/Kernels/Generic/Mean.h"
#include "Runtime/Xnnpack/FloatResult.h"
#include "Runtime/Xnnpack/Subgraph.h"

using namespace qopt_plan;
using namespace qopt_runtime;

size_t SizedDelegate::getBuffer(uint32_t value) const {
  for (const External &external : delegate.externals)
    if (external.value() == value)
      return external.buffer();
  throw std::runtime_error("the plan has a malformed delegate");
}

bool qopt_runtime::runsOwnKernel(const Model &model, const StepT &step) {
  if (step.action == Action::RunGemm)
    return model.instructionSet != InstructionSet::None;
  if (step.action == Action::RunMean)
    return step.is_required || !hasInt8Mean();
  return step.action == Action::Attend;
}

std::unique_ptr<LoadedDelegate>
LoadedDelegate::load(const StepT &step, const Sizes &sizes, Engine &engine) {
  const Model &model = sizes.model;
  const DelegateT &delegate = *model.plan.delegates[step.index];
  SizedDelegate sized{model, delegate, {}};
  bool hasEmptyValue = false, hasResult = false;
  for (const auto &value : delegate.values)
    hasEmptyValue |=
        getByteSize(sized.shapes.emplace_back(sizes.getShape(value->shape)),
                    1) == 0;
  for (const External &external : delegate.externals) {
    const Buffer &buffer =
        model.plan.buffers[step.buffers.at(external.buffer())];
    size_t bytes = getByteSize(*delegate.values[external.value()],
                               sized.shapes[external.value()]);
    require(bytes <= sizes[buffer.size()] &&
                (!external.is_output() || buffer.space() == Space::Arena),
            "the plan binds a value to a buffer that does not suit it");
    hasResult |= external.is_output() && bytes != 0;
  }
  if (!hasResult)
    return nullptr;
  require(!hasEmptyValue,
          "at these sizes, a tensor within a delegate is empty");
  checkShapes(delegate, sized.shapes);

  std::scoped_lock lock(model.packedWeights.mutex);
  if (!runsOwnKernel(model, step))
    return hasFloatResult(delegate) ? loadFloatResult(sized, engine)
                                    : loadSubgraph(sized, engine);
  if (step.action == Action::RunGemm)
    return loadGemms(sized, engine);
  return std::make_unique<Mean>(sized);
}
