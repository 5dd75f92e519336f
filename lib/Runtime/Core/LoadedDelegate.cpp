//===- LoadedDelegate.cpp - A delegate at fixed sizes ---------------------===//

#include "LoadedDelegate.h"
#include "Runtime/Kernels/Generic/Gemm.h"
#include "Runtime/Kernels/Generic/Mean.h"
#include "Runtime/Xnnpack/FloatResult.h"
#include "Runtime/Xnnpack/Quirks.h"
#include "Runtime/Xnnpack/Subgraph.h"

#include <algorithm>
#include <array>

using namespace qopt_plan;
using namespace qopt_runtime;

size_t SizedDelegate::getBuffer(uint32_t value) const {
  for (const External &external : delegate.externals)
    if (external.value() == value)
      return external.buffer();
  throw std::runtime_error("the plan has a malformed delegate");
}

void Epilogue::run(void *result, size_t begin, size_t end) const {
  std::array<void *, maxBuffersOfEpilogue> own;
  std::copy(buffers.begin(), buffers.end(), own.begin());
  own.front() = result;
  kernel(own.data(), symbols, static_cast<int64_t>(begin),
         static_cast<int64_t>(end));
}

/// XNNPACK keeps a pointer for each tap of each pixel of a windowed node.
static size_t estimateIndirection(const SizedDelegate &sized) {
  size_t bytes = 0;
  for (const auto &node : sized.delegate.nodes) {
    const Shape &result = sized.shapes[node->output];
    size_t taps = node->op == Operator::ResizeBilinear ? 5
                  : node->windows.empty()              ? 0
                                                       : 1;
    for (const Window &window : node->windows)
      taps *= window.size();
    if (taps > 1 && result.size() == 4)
      bytes += result[1] * result[2] * taps * sizeof(void *);
  }
  return bytes;
}

bool qopt_runtime::runsOwnKernel(const Model &model, const StepT &step) {
  if (step.action == Action::RunGemm)
    return hasGemmKernel(model.instructionSet, model.plan,
                         *model.plan.delegates[step.index]);
  if (step.action == Action::RunMean) {
    const DelegateT &delegate = *model.plan.delegates[step.index];
    return delegate.values[delegate.nodes.back()->output]->type ==
               ValueType::Float ||
           !hasInt8Mean(/*isLong=*/step.is_required);
  }
  return step.action == Action::Attend || step.action == Action::Convolve;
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
  std::unique_ptr<LoadedDelegate> loaded;
  if (!runsOwnKernel(model, step)) {
    loaded = hasFloatResult(delegate) ? loadFloatResult(sized, engine)
                                      : loadSubgraph(sized, engine);
    loaded->ownBytes = estimateIndirection(sized);
  } else if (step.action == Action::RunGemm) {
    loaded = loadGemms(step, sized, engine);
  } else {
    loaded = std::make_unique<Mean>(sized, engine);
  }
  for (const auto &value : delegate.values)
    if (value->data >= 0)
      model.releaseConstant(value->data);
  return loaded;
}
