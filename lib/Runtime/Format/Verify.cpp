//===- Verify.cpp - Read a plan, and check its indices --------------------===//

#include "Verify.h"

#include "qopt/Support/Chains.h"
#include "qopt/Target/NarrowConv.h"

#include <algorithm>

using namespace qopt_plan;
using namespace qopt_runtime;

static constexpr size_t maxRegionDepth = 64;
static constexpr const char *malformedRegions =
    "the plan has malformed regions";

size_t qopt_runtime::getByteSize(const Shape &shape, size_t elementSize) {
  constexpr size_t maxBytes = size_t(1) << 40;
  size_t bytes = elementSize;
  for (size_t size : shape)
    require(!__builtin_mul_overflow(bytes, size, &bytes) && bytes <= maxBytes,
            "a tensor exceeds 1 TiB");
  return bytes;
}

size_t qopt_runtime::getByteSize(const ValueT &value, const Shape &shape) {
  bool isWide =
      value.type == ValueType::Float || value.type == ValueType::BiasInt32;
  size_t bytes = getByteSize(shape, isWide                                ? 4
                                    : value.type == ValueType::FilterHalf ? 2
                                                                          : 1);
  if (value.type != ValueType::FilterInt4 || bytes == 0)
    return bytes;
  return (bytes / shape.at(0) + 1) / 2 * shape[0];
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

static void checkSizes(const PlanT &plan) {
  constexpr const char *malformed = "the plan has a malformed size";
  size_t count = 0;
  for (const Size &size : plan.sizes) {
    if (size.operation() == Operation::Symbol)
      require(static_cast<uint64_t>(size.value()) <
                  plan.entries.front()->symbols.size(),
              malformed);
    else if (size.operation() != Operation::Number)
      require(size.operation() <= Operation::MAX && size.lhs() < count &&
                  size.rhs() < count,
              malformed);
    ++count;
  }
  for (const Condition &condition : plan.conditions)
    require(condition.size() < count, malformed);
  for (const Buffer &buffer : plan.buffers)
    require(buffer.size() < count && buffer.space() <= Space::MAX, malformed);
  for (const auto &check : plan.checks)
    require(check->limit < count, malformed);
  for (const auto &attention : plan.attentions)
    require(allBelow(attention->shapes, count), malformed);
  for (const auto &conv : plan.convs)
    require(allBelow(conv->shapes, count), malformed);
  for (const auto &delegate : plan.delegates)
    for (const auto &value : delegate->values)
      require(allBelow(value->shape, count), malformed);
}

/// Whether each group has one input and one output channel.
static bool isDepthwise(const PlanT &plan, const NodeT &node,
                        const ValueT &filter) {
  auto equals = [&](size_t dim, int64_t number) {
    const Size &size = plan.sizes[filter.shape[dim]];
    return size.operation() == Operation::Number && size.value() == number;
  };
  return filter.shape.size() == 4 && equals(0, node.groups) && equals(3, 1);
}

bool qopt_runtime::isNarrowConv(const PlanT &plan, const DelegateT &delegate,
                                const NodeT &node) {
  if (node.op != Operator::Convolution)
    return false;
  const ValueT &filter = *delegate.values[node.inputs[1]];
  if (filter.type != ValueType::Float || filter.shape.empty() ||
      (node.groups != 1 && isDepthwise(plan, node, filter)))
    return false;
  const Size &width = plan.sizes[filter.shape[0]];
  return width.operation() == Operation::Number &&
         width.value() <= mlir::qopt::maxNarrowWidth * node.groups;
}

uint32_t qopt_runtime::findInput(const DelegateT &delegate, const NodeT &node) {
  if (isDynamic(*delegate.values[node.inputs[0]]))
    for (const auto &other : delegate.nodes)
      if (other->output == node.inputs[0])
        return other->inputs[0];
  return node.inputs[0];
}

bool qopt_runtime::suitsStep(Action action, const PlanT &plan,
                             const DelegateT &delegate, const NodeT &node) {
  ValueType input = delegate.values[node.inputs[0]]->type;
  if (action == Action::RunMean)
    return node.op == Operator::Mean &&
           input == delegate.values[node.output]->type &&
           (input == ValueType::Int8 || input == ValueType::Float);
  bool isLinear = node.op == Operator::FullyConnected;
  if (!isLinear && node.op != Operator::Convolution)
    return false;
  const ValueT &filter = *delegate.values[node.inputs[1]];
  if (delegate.values[findInput(delegate, node)]->data >= 0)
    return false;
  if (isLinear)
    return node.groups == 1 &&
           std::all_of(
               node.inputs.begin() + 1, node.inputs.end(),
               [&](uint32_t i) { return delegate.values[i]->data >= 0; });
  if (input == ValueType::Float && isNarrowConv(plan, delegate, node))
    return true;
  if (node.groups == 1)
    return input != ValueType::Float;
  return isDepthwise(plan, node, filter) && input != ValueType::DynamicImages;
}

/// The delegate is one layer, or a node that quantizes dynamically and then the
/// layers that read its result.
static bool suitsKernel(const PlanT &plan, const StepT &step,
                        const DelegateT &delegate) {
  const auto &nodes = delegate.nodes;
  if (nodes.empty() ||
      (!step.chains.empty() &&
       step.chains.size() != std::max<size_t>(nodes.size() - 1, 1)) ||
      !std::all_of(step.chains.begin(), step.chains.end(),
                   mlir::qopt::isChainLength))
    return false;
  if (nodes.size() == 1)
    return suitsStep(step.action, plan, delegate, *nodes.front());
  uint32_t input = nodes.front()->output;
  return isDynamic(*delegate.values[input]) &&
         std::all_of(nodes.begin() + 1, nodes.end(), [&](const auto &node) {
           return node->inputs[0] == input &&
                  suitsStep(step.action, plan, delegate, *node);
         });
}

static void checkStep(const PlanT &plan, const StepT &step, size_t numKernels) {
  require(allBelow(step.buffers, plan.buffers.size()) &&
              step.count < plan.sizes.size() &&
              step.channel_run < plan.sizes.size(),
          "the plan has a step with a buffer or a size that it lacks");
  size_t buffers = step.buffers.size();
  bool branches = step.action == Action::If || step.action == Action::While;
  require(step.regions.size() == (branches ? 2 : 0), malformedRegions);
  switch (step.action) {
  case Action::If:
  case Action::While:
    return require(buffers == 1, malformedRegions);
  case Action::RunGemm:
  case Action::RunMean:
    return require(step.index < plan.delegates.size() &&
                       suitsKernel(plan, step, *plan.delegates[step.index]),
                   "the plan gives a kernel a layer that it cannot run");
  case Action::RunDelegate:
    return require(step.index < plan.delegates.size(),
                   "the plan runs a delegate that it lacks");
  case Action::RunKernel:
    return require(step.index < numKernels,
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
  case Action::SetSize: {
    const auto &symbols = plan.entries.front()->symbols;
    return require(step.index < symbols.size() &&
                       symbols[step.index]->from_data && buffers == 1,
                   "the plan sets a size that it lacks");
  }
  case Action::Attend:
    return require(
        step.index < plan.attentions.size() && (buffers == 4 || buffers == 5) &&
            plan.attentions[step.index]->shapes.size() == 4 * buffers,
        "the plan has a malformed attention");
  case Action::Convolve:
    return require(step.index < plan.convs.size() &&
                       (buffers == 3 || buffers == 4) &&
                       plan.convs[step.index]->shapes.size() == 15 &&
                       plan.convs[step.index]->windows.size() == 3,
                   "the plan has a malformed conv");
  }
  require(false, "the plan has a step of an unknown kind");
}

/// The buffer between a GEMM and its epilogue may never exist.
static void checkEpilogues(const PlanT &plan) {
  std::vector<size_t> uses(plan.buffers.size());
  for (const auto &region : plan.regions)
    for (const auto &step : region->steps)
      for (uint32_t buffer : step->buffers)
        ++uses[buffer];
  for (const auto &entry : plan.entries) {
    for (const auto *tensors : {&entry->inputs, &entry->outputs})
      for (const auto &tensor : *tensors)
        ++uses[tensor->buffer];
    for (const WrittenInput &written : entry->written_inputs)
      ++uses[written.buffer()];
  }
  auto finishes = [&](const StepT &kernel, const StepT &gemm) {
    if (gemm.action != Action::RunGemm || kernel.action != Action::RunKernel ||
        gemm.buffers.size() != 2 || kernel.buffers.empty() ||
        kernel.buffers.size() > maxBuffersOfEpilogue)
      return false;
    const auto &externals = plan.delegates[gemm.index]->externals;
    return kernel.buffers[0] == gemm.buffers[1] && uses[gemm.buffers[1]] == 2 &&
           std::all_of(externals.begin(), externals.end(),
                       [](const External &external) {
                         return external.buffer() ==
                                (external.is_output() ? 1 : 0);
                       });
  };
  for (const auto &region : plan.regions)
    for (size_t i = 0, count = region->steps.size(); i < count; ++i)
      require(!region->steps[i]->has_epilogue ||
                  (i + 1 < count &&
                   finishes(*region->steps[i + 1], *region->steps[i])),
              "the plan has a malformed epilogue");
}

static void checkEntry(const PlanT &plan, const EntryT &entry) {
  require(entry.symbols.size() == plan.entries.front()->symbols.size(),
          "the plan's entries have different symbols");
  for (const auto &symbol : entry.symbols)
    require(symbol->factor == 0 ||
                (symbol->input < entry.inputs.size() && symbol->factor > 0 &&
                 symbol->dim < entry.inputs[symbol->input]->shape.size() &&
                 symbol->offset > INT32_MIN && symbol->offset < INT32_MAX),
            "the plan has a malformed size");
  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const auto &tensor : *tensors)
      require(tensor->buffer < plan.buffers.size() &&
                  tensor->type <= ElementType::MAX &&
                  allBelow(tensor->shape, plan.sizes.size()),
              "the plan has a malformed input or output");
  for (const auto &input : entry.inputs)
    require(plan.buffers[input->buffer].space() == Space::Arena,
            "the plan has a read-only input");
  for (const WrittenInput &written : entry.written_inputs)
    require(written.input() < entry.inputs.size() &&
                written.buffer() < plan.buffers.size(),
            "the plan writes to an input that it lacks");
}

/// The regions form trees of a limited depth, so walking them ends soon.
static void checkRegions(const PlanT &plan) {
  std::vector<size_t> depths(plan.regions.size());
  auto claim = [&](size_t region, size_t first, size_t depth) {
    require(region >= first && region < depths.size() && depths[region] == 0 &&
                depth <= maxRegionDepth,
            malformedRegions);
    depths[region] = depth;
  };
  for (const auto &entry : plan.entries)
    claim(entry->body, 0, 1);
  for (size_t i = 0; i < plan.regions.size(); ++i)
    for (const auto &step : plan.regions[i]->steps)
      for (uint32_t region : step->regions)
        claim(region, i + 1, depths[i] + 1);
}

PlanT qopt_runtime::readPlan(std::string_view bytes, size_t numKernels) {
  PlanT plan;
  verifyPlan(bytes).UnPackTo(&plan);
  bool isVersion1 = plan.entries.empty();
  if (isVersion1)
    addEntryToVersion1(plan);

  checkSizes(plan);
  for (const auto &entry : plan.entries)
    checkEntry(plan, *entry);
  for (const auto &delegate : plan.delegates)
    checkDataFlow(*delegate);
  for (const auto &region : plan.regions)
    for (const auto &step : region->steps)
      checkStep(plan, *step, numKernels);
  checkRegions(plan);
  checkEpilogues(plan);

  if (isVersion1)
    selectKernelsInVersion1(plan);
  return plan;
}
