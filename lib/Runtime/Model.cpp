//===- Model.cpp - A plan with its weights and kernels --------------------===//

#include "Model.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

static uint64_t getByteSize(const ValueT &value) {
  uint64_t size = 1;
  if (value.type == ValueType::Float || value.type == ValueType::BiasInt32)
    size = 4;
  if (value.type == ValueType::FilterHalf)
    size = 2;
  for (uint64_t dim : value.shape)
    require(!__builtin_mul_overflow(size, dim, &size),
            "the plan has a value whose size overflows");
  if (value.type != ValueType::FilterInt4 || size == 0)
    return size;
  uint64_t channels = value.shape.at(0);
  return (size / channels + 1) / 2 * channels;
}

void Model::checkBuffer(const Buffer &buffer) const {
  uint64_t size =
      buffer.space() == Space::Arena ? plan.arena_size : weightsSize;
  require(buffer.offset() <= size && buffer.size() <= size - buffer.offset() &&
              size - buffer.offset() - buffer.size() >=
                  static_cast<uint64_t>(Padding::Bytes),
          "the plan has a buffer outside its arena or its weights");
}

void Model::checkDelegate(const DelegateT &delegate, const StepT &step) const {
  for (const auto &value : delegate.values) {
    if (!value->data)
      continue;
    checkBuffer(*value->data);
    require(value->data->space() == Space::Weights &&
                value->data->size() == getByteSize(*value),
            "the plan has a constant that does not match its buffer");
  }
  for (const External &external : delegate.externals) {
    require(external.value() < delegate.values.size() &&
                external.buffer() < step.buffers.size(),
            "the plan binds a value or a buffer that does not exist");
    const Buffer &buffer = step.buffers[external.buffer()];
    require(buffer.size() == getByteSize(*delegate.values[external.value()]) &&
                (!external.is_output() || buffer.space() == Space::Arena),
            "the plan binds a value to a buffer that does not suit it");
  }
}

void Model::checkStep(const StepT &step) const {
  for (const Buffer &buffer : step.buffers)
    checkBuffer(buffer);
  switch (step.action) {
  case Action::RunDelegate:
    require(step.index < plan.delegates.size(),
            "the plan runs a delegate that it lacks");
    return checkDelegate(*plan.delegates[step.index], step);
  case Action::RunKernel:
    return require(step.index < kernels.size(),
                   "the plan runs a kernel that the host code lacks");
  case Action::Observe:
    return require(step.index < plan.observers.size() &&
                       step.buffers.size() == 1,
                   "the plan has a malformed observation");
  case Action::CheckIndices:
    return require(step.index < plan.checks.size() && step.buffers.size() == 1,
                   "the plan has a malformed check");
  }
  require(false, "the plan has a step of an unknown kind");
}

Model::Model(const void *planData, size_t planSize, const void *weights,
             size_t weightsSize, std::vector<QoptKernel> kernels)
    : kernels(std::move(kernels)), weights(static_cast<const char *>(weights)),
      weightsSize(weightsSize) {
  require(planData && planSize < FLATBUFFERS_MAX_BUFFER_SIZE,
          "the plan is missing or too large");
  flatbuffers::Verifier verifier(static_cast<const uint8_t *>(planData),
                                 planSize, /*_max_depth=*/8,
                                 /*_max_tables=*/FLATBUFFERS_MAX_BUFFER_SIZE);
  require(VerifyPlanBuffer(verifier), "the plan is damaged, or is no plan");
  require(GetPlan(planData)->version() == Version::Current,
          "the plan is of another version than this runtime");
  GetPlan(planData)->UnPackTo(&plan);

  for (const Buffer &buffer : plan.inputs) {
    checkBuffer(buffer);
    require(buffer.space() == Space::Arena, "the plan has a read-only input");
  }
  for (const Buffer &buffer : plan.outputs)
    checkBuffer(buffer);
  for (const auto &step : plan.steps)
    checkStep(*step);
}
