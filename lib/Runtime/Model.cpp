//===- Model.cpp - A plan with its weights and kernels --------------------===//

#include "Model.h"
#include "CheckDelegate.h"
#include "Products/Product.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

size_t qopt_runtime::getElementSize(QoptType type) {
  constexpr std::array<size_t, 8> sizes{4, 2, 8, 1, 1, 2, 4, 8};
  return static_cast<size_t>(type) < sizes.size() ? sizes[type] : 0;
}

template <typename Vector>
static bool isAligned(const Vector *vector) {
  return flatbuffers::VectorLength(vector) == 0 ||
         reinterpret_cast<uintptr_t>(vector->Data()) % sizeof(uint64_t) == 0;
}

/// FlatBuffers' verifier passes a vector of 64-bit numbers at any multiple
/// of 4.
static bool hasAlignedVectors(const Plan &plan) {
  if (!isAligned(plan.sizes()) || !isAligned(plan.constants()))
    return false;
  for (size_t i = 0; i < flatbuffers::VectorLength(plan.delegates()); ++i)
    for (const Node *node : *plan.delegates()->Get(i)->nodes())
      if (!isAligned(node->axes()) || !isAligned(node->offsets()))
        return false;
  return true;
}

const Plan &qopt_runtime::verifyPlan(std::string_view bytes) {
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "the plan is too large");
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size(),
      /*_max_depth=*/8,
      /*_max_tables=*/bytes.size());
  require(VerifyPlanBuffer(verifier) &&
              hasAlignedVectors(*GetPlan(bytes.data())),
          "the plan is damaged, or is no plan");
  return *GetPlan(bytes.data());
}

static bool allBelow(const std::vector<uint32_t> &indices, size_t count) {
  return std::all_of(indices.begin(), indices.end(),
                     [&](uint32_t index) { return index < count; });
}

const void *Model::getConstant(size_t index, uint64_t bytes) const {
  require(index < constants.size() && plan.constants[index].bytes() == bytes,
          "the plan has a constant that does not match its use");
  return constants[index];
}

const WrittenInput *Model::findWrittenInput(size_t index) const {
  for (const WrittenInput &written : plan.written_inputs)
    if (written.input() == index)
      return &written;
  return nullptr;
}

void Model::checkSizes() const {
  constexpr const char *malformed = "the plan has a malformed size";
  size_t count = 0;
  for (const Size &size : plan.sizes) {
    if (size.operation() == Operation::Symbol)
      require(static_cast<uint64_t>(size.value()) < plan.symbols.size(),
              malformed);
    else if (size.operation() != Operation::Number)
      require(size.operation() <= Operation::MAX && size.lhs() < count &&
                  size.rhs() < count,
              malformed);
    ++count;
  }
  for (const auto &symbol : plan.symbols)
    require(symbol->input < plan.inputs.size() && symbol->factor > 0 &&
                symbol->dim < plan.inputs[symbol->input]->shape.size() &&
                symbol->offset > INT32_MIN && symbol->offset < INT32_MAX,
            malformed);
  for (const Condition &condition : plan.conditions)
    require(condition.size() < count, malformed);
  for (const Buffer &buffer : plan.buffers)
    require(buffer.size() < count && buffer.space() <= Space::MAX, malformed);
  for (const auto &check : plan.checks)
    require(check->limit < count, malformed);
  for (const auto &attention : plan.attentions)
    require(allBelow(attention->shapes, count), malformed);
  for (const auto &delegate : plan.delegates)
    for (const auto &value : delegate->values)
      require(allBelow(value->shape, count), malformed);
}

void Model::checkStep(const StepT &step) const {
  require(allBelow(step.buffers, plan.buffers.size()) &&
              step.count < plan.sizes.size() &&
              step.channel_run < plan.sizes.size(),
          "the plan has a step with a buffer or a size that it lacks");
  size_t buffers = step.buffers.size();
  switch (step.action) {
  case Action::RunDelegate:
    return require(step.index < plan.delegates.size(),
                   "the plan runs a delegate that it lacks");
  case Action::RunKernel:
    return require(step.index < kernels.size(),
                   "the plan runs a kernel that the host code lacks");
  case Action::Observe:
    return require(step.index < plan.observers.size() && buffers == 1,
                   "the plan has a malformed observation");
  case Action::CheckIndices:
    return require(step.index < plan.checks.size() && buffers == 1,
                   "the plan has a malformed check");
  case Action::CheckRange:
    return require(step.index < plan.range_checks.size() && buffers == 1,
                   "the plan has a malformed check");
  case Action::Attend:
    return require(
        step.index < plan.attentions.size() && (buffers == 4 || buffers == 5) &&
            plan.attentions[step.index]->shapes.size() == 4 * buffers,
        "the plan has a malformed attention");
  }
  require(false, "the plan has a step of an unknown kind");
}

QoptTensor Model::describe(const TensorT &tensor) {
  require(tensor.buffer < plan.buffers.size() &&
              tensor.type <= ElementType::MAX &&
              allBelow(tensor.shape, plan.sizes.size()),
          "the plan has a malformed input or output");
  std::vector<int64_t> &shape = shapes.emplace_back();
  for (uint32_t dim : tensor.shape)
    shape.push_back(plan.sizes[dim].operation() == Operation::Number
                        ? plan.sizes[dim].value()
                        : -1);
  return {tensor.name.c_str(), static_cast<QoptType>(tensor.type), shape.size(),
          shape.data(), nullptr};
}

void Model::findLifetimes() {
  lifetimes.assign(plan.buffers.size(), {0, SIZE_MAX, 0});
  size_t time = 0;
  auto use = [&](uint32_t buffer) {
    lifetimes[buffer] = {0, std::min(lifetimes[buffer].first, time), time};
  };
  for (const auto &input : plan.inputs)
    use(input->buffer);
  for (const auto &step : plan.steps) {
    ++time;
    std::for_each(step->buffers.begin(), step->buffers.end(), use);
  }
  for (const auto &output : plan.outputs)
    use(output->buffer);
  for (const WrittenInput &written : plan.written_inputs)
    use(written.buffer());
}

void Model::findInputChecks() {
  std::vector<const StepT *> firstUses(plan.buffers.size());
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step)
    for (uint32_t buffer : (*step)->buffers)
      firstUses[buffer] = step->get();
  for (const auto &input : plan.inputs) {
    const StepT *step = firstUses[input->buffer];
    bool isCheck = step && step->action == Action::CheckRange &&
                   input->type == ElementType::Float32;
    inputChecks.push_back(isCheck ? step : nullptr);
  }
}

Model::Model(std::string_view planBytes, std::vector<const void *> constants,
             std::vector<Kernel> kernels)
    : size(planBytes.size()), constants(std::move(constants)),
      kernels(std::move(kernels)), kernelFamily(chooseKernelFamily()) {
  verifyPlan(planBytes).UnPackTo(&plan);
  require(plan.constants.size() == this->constants.size(),
          "the plan does not match its weights");
  for (const Constant &constant : plan.constants)
    size += getPaddedSize(constant.bytes());
  checkSizes();
  for (const auto &input : plan.inputs) {
    inputs.push_back(describe(*input));
    require(plan.buffers[input->buffer].space() == Space::Arena,
            "the plan has a read-only input");
  }
  for (const auto &output : plan.outputs)
    outputs.push_back(describe(*output));
  for (const WrittenInput &written : plan.written_inputs)
    require(written.input() < inputs.size() &&
                written.buffer() < plan.buffers.size(),
            "the plan writes to an input that it lacks");
  for (const auto &step : plan.steps)
    checkStep(*step);
  for (const auto &delegate : plan.delegates)
    checkDataFlow(*delegate);
  findLifetimes();
  findInputChecks();
  packedWeights.resize(plan.delegates.size());
}
