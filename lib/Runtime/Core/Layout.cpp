//===- Layout.cpp - A plan, laid out for one set of sizes -----------------===//

#include "Layout.h"
#include "Runtime/Kernels/Generic/GemmLayer.h"

#include <algorithm>
#include <cmath>

using namespace qopt_plan;
using namespace qopt_runtime;

/// A copy of fewer bytes takes less time than to tell the steps of a new place.
static constexpr size_t minLentBytes = size_t(1) << 14;

static bool isStatic(const PlanT &plan, const DelegateT &delegate) {
  for (const auto &value : delegate.values)
    for (uint32_t size : value->shape)
      if (plan.sizes[size].operation() != Operation::Number)
        return false;
  return true;
}

void Layout::checkHolds(uint32_t buffer, const Shape &shape,
                        size_t elementSize) const {
  require(getByteSize(shape, elementSize) <=
              sizes[model.plan.buffers[buffer].size()],
          "the plan has a tensor that is larger than its buffer");
}

AttentionProblem Layout::describeAttention(const StepT &step) const {
  const AttentionT &attention = *model.plan.attentions[step.index];
  Shape all = sizes.getShape(attention.shapes);
  AttentionProblem problem{};
  std::array<Strides *, 5> strides{&problem.query, &problem.key, &problem.value,
                                   &problem.result, &problem.mask};
  std::array<Shape, 5> shapes;
  for (size_t i = 0; i < step.buffers.size(); ++i) {
    Shape &shape = shapes[i] = {&all[4 * i], &all[4 * i] + 4};
    checkHolds(step.buffers[i], shape,
               i < 4 || attention.mask_is_float ? sizeof(float) : 1);
    // A dimension of size 1 broadcasts.
    auto unless1 = [&](size_t dim, size_t stride) {
      return shape[dim] == 1 ? 0 : stride;
    };
    *strides[i] = {unless1(0, shape[1] * shape[2] * shape[3]),
                   unless1(1, shape[2] * shape[3]), unless1(2, shape[3]),
                   unless1(3, 1)};
    if (attention.tokens_first >> i & 1) {
      std::swap(shape[1], shape[2]);
      std::swap(strides[i]->head, strides[i]->token);
    }
  }

  const auto &[query, key, value, result, mask] = shapes;
  Shape scores{query[0], query[1], query[2], key[2]};
  bool fits = key[1] != 0 && query[1] % key[1] == 0 &&
              key == Shape{query[0], key[1], key[2], query[3]} &&
              value == Shape{query[0], key[1], key[2], value[3]} &&
              result == Shape{query[0], query[1], query[2], value[3]} &&
              model.plan.buffers[step.buffers[3]].space() == Space::Arena;
  for (size_t dim = 0; dim < mask.size(); ++dim)
    fits &= mask[dim] == 1 || mask[dim] == scores[dim];
  require(fits,
          "at these sizes, the tensors of an attention do not fit together");
  problem.batch = query[0];
  problem.heads = query[1];
  problem.headsPerKey = query[1] / key[1];
  problem.queries = query[2];
  problem.keys = key[2];
  problem.depth = query[3];
  problem.valueDepth = value[3];
  problem.scale = attention.scale;
  problem.isInInt16 = attention.in_int16;
  problem.isCausal = attention.causal;
  problem.blindResult = attention.nan_if_blind ? NAN : 0;
  problem.hasMask = !mask.empty();
  problem.maskIsFloat = attention.mask_is_float;
  return problem;
}

std::optional<ConvProblem> Layout::describeConv(const StepT &step) const {
  const ConvT &conv = *model.plan.convs[step.index];
  Shape all = sizes.getShape(conv.shapes);
  std::array<Shape, 3> shapes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    shapes[i] = {&all[5 * i], &all[5 * i] + 5};
    checkHolds(step.buffers[i], shapes[i], sizeof(float));
  }
  const auto &[input, weight, result] = shapes;
  if (getByteSize(result, 1) == 0)
    return std::nullopt;
  checkShapes(conv, input, weight, result);
  bool hasBias = step.buffers.size() == 4;
  if (hasBias)
    checkHolds(step.buffers[3], {weight[0]}, sizeof(float));
  require(model.plan.buffers[step.buffers[2]].space() == Space::Arena,
          "the plan has a malformed conv");
  auto describe = [&](size_t axis) {
    return describeAxis(conv.windows[axis], shapes[0][2 + axis],
                        shapes[2][2 + axis]);
  };
  return ConvProblem{
      input[0],    conv.groups, weight[1],   weight[0] / conv.groups,
      describe(0), describe(1), describe(2), hasBias};
}

Layout::Layout(Sizes given, Engine &engine, const Layout *other)
    : model(given.model), sizes(std::move(given)),
      addresses(model.plan.buffers.size()), regions(model.plan.regions.size()) {
  const PlanT &plan = model.plan;
  const EntryT &entry = sizes.entry.plan;
  sizes.checkConditions();
  std::vector<Lifetime> lifetimes = sizes.entry.lifetimes;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer &buffer = plan.buffers[i];
    size_t bytes = getByteSize({sizes[buffer.size()]}, 1);
    if (buffer.space() == Space::Arena && lifetimes[i].first != SIZE_MAX &&
        !dependsOnData(i))
      lifetimes[i].size = getPaddedSize(bytes);
    else if (buffer.space() == Space::Constant)
      model.getConstant(buffer.constant(), bytes);
  }

  auto checkHoldsInput = [&](uint32_t buffer, const TensorT &input) {
    checkHolds(buffer, sizes.getShape(input.shape),
               getElementSize(static_cast<QoptType>(input.type)));
  };
  for (const auto &input : entry.inputs)
    checkHoldsInput(input->buffer, *input);
  for (const WrittenInput &written : entry.written_inputs)
    checkHoldsInput(written.buffer(), *entry.inputs[written.input()]);
  outputShapes.resize(entry.outputs.size());
  for (size_t i = 0; i < entry.outputs.size(); ++i)
    if (!dependsOnData(entry.outputs[i]->buffer))
      measureOutput(i);
  layOutRegion(entry.body, engine, other);

  for (const std::vector<Step> &steps : regions)
    for (const Step &step : steps)
      if (step.epilogue)
        lifetimes[step.epilogue->buffers.front()].size = 0;
  arenaLayout = layOutArena(lifetimes);
}

void Layout::measureOutput(size_t index) {
  const TensorT &output = *sizes.entry.plan.outputs[index];
  Shape shape = sizes.getShape(output.shape);
  checkHolds(output.buffer, shape,
             getElementSize(static_cast<QoptType>(output.type)));
  outputShapes[index].assign(shape.begin(), shape.end());
}

bool Layout::mayLend(uint32_t buffer) const {
  const Buffer &described = model.plan.buffers[buffer];
  return described.space() == Space::Arena && !dependsOnData(buffer) &&
         sizes[described.size()] >= minLentBytes;
}

void Layout::findFloating(Step &laidOut, const StepT &step) const {
  const PlanT &plan = model.plan;
  auto watch = [&](uint32_t size) {
    if (model.dataSizes.contains(size))
      laidOut.dataSizes.emplace_back(size, SIZE_MAX);
  };
  watch(step.count);
  const EntryT &entry = sizes.entry.plan;
  for (uint32_t buffer : step.buffers) {
    watch(plan.buffers[buffer].size());
    for (const auto *tensors : {&entry.inputs, &entry.outputs})
      for (const auto &tensor : *tensors)
        laidOut.floats |= tensor->buffer == buffer && mayLend(buffer);
  }
  if (runsDelegate(step))
    for (const auto &value : plan.delegates[step.index]->values)
      std::for_each(value->shape.begin(), value->shape.end(), watch);
  if (step.action == Action::Attend)
    for (uint32_t size : plan.attentions[step.index]->shapes)
      watch(size);
  if (step.action == Action::Convolve)
    for (uint32_t size : plan.convs[step.index]->shapes)
      watch(size);
  laidOut.floats |= !laidOut.dataSizes.empty();
}

void Layout::setUp(uint32_t region, size_t index, Engine &engine,
                   const Layout *other) {
  const PlanT &plan = model.plan;
  const auto &steps = plan.regions[region]->steps;
  const StepT &step = *steps[index];
  Step &laidOut = regions[region][index];
  size_t count = sizes[step.count];
  if (runsDelegate(step))
    laidOut.delegate = other && isStatic(plan, *plan.delegates[step.index])
                           ? other->regions[region][index].delegate
                           : LoadedDelegate::load(step, sizes, engine);
  else if (!step.regions.empty())
    checkHolds(step.buffers[0], {}, 1);
  else if (step.action == Action::SetSize)
    checkHolds(step.buffers[0], {}, sizeof(int64_t));
  else if (step.action == Action::Attend)
    laidOut.attention = describeAttention(step);
  else if (step.action == Action::Convolve)
    laidOut.conv = describeConv(step);
  else if (step.action == Action::Observe || step.action == Action::CheckRange)
    checkHolds(step.buffers[0], {count}, sizeof(float));
  else if (step.action == Action::CheckIndices)
    checkHolds(step.buffers[0], {count},
               plan.checks[step.index]->is_64_bit ? 8 : 4);

  size_t rows = laidOut.delegate ? laidOut.delegate->countRowsOfEpilogue() : 0;
  laidOut.epilogue = rows != 0 ? steps[index + 1].get() : nullptr;
  require(rows == 0 || sizes[laidOut.epilogue->count] == rows,
          "the plan has a malformed epilogue");
}

void Layout::layOutRegion(uint32_t region, Engine &engine,
                          const Layout *other) {
  for (const auto &step : model.plan.regions[region]->steps) {
    Step &laidOut = regions[region].emplace_back();
    laidOut.buffers.resize(step->buffers.size());
    findFloating(laidOut, *step);
    if (laidOut.dataSizes.empty())
      setUp(region, regions[region].size() - 1, engine, other);
    if (laidOut.delegate.use_count() == 1)
      ownBytes += laidOut.delegate->ownBytes;
    for (uint32_t inner : step->regions)
      layOutRegion(inner, engine, other);
  }
}

/// A slot loses its contents only if it grows, which it does for the step that
/// writes the buffer.
void Layout::findSlot(uint32_t buffer, std::vector<Memory> &slots) {
  if (!dependsOnData(buffer))
    return;
  Memory &slot = slots[sizes.entry.slots.offsets[buffer]];
  slot.reserve(getPaddedSize(sizes.getRoom(model.plan.buffers[buffer].size())));
  addresses[buffer] = slot.get();
}

void Layout::refresh(uint32_t region, size_t index, Engine &engine,
                     std::vector<Memory> &slots) {
  Step &laidOut = regions[region][index];
  auto &watched = laidOut.dataSizes;
  if (std::any_of(watched.begin(), watched.end(), [&](auto size) {
        return sizes[size.first] != size.second;
      })) {
    // If this throws, the step is set up for no sizes.
    watched.front().second = SIZE_MAX;
    setUp(region, index, engine, /*other=*/nullptr);
    for (auto &[size, value] : watched)
      value = sizes[size];
  }
  const std::vector<uint32_t> &ids =
      model.plan.regions[region]->steps[index]->buffers;
  for (size_t i = 0; i < ids.size(); ++i) {
    findSlot(ids[i], slots);
    laidOut.buffers[i] = addresses[ids[i]];
  }
}

void Layout::refreshOutput(size_t index, std::vector<Memory> &slots) {
  const TensorT &output = *sizes.entry.plan.outputs[index];
  // The data may decide the shape alone, or the buffer's size alone.
  if (dependsOnData(output.buffer) ||
      std::any_of(output.shape.begin(), output.shape.end(), [&](uint32_t size) {
        return model.dataSizes.contains(size);
      }))
    measureOutput(index);
  findSlot(output.buffer, slots);
}

void Layout::place(char *arena, const std::vector<Memory> &state) {
  const PlanT &plan = model.plan;
  placedAt = arena;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer &buffer = plan.buffers[i];
    // Steps take one list of buffers, but never write to a constant.
    addresses[i] = buffer.space() == Space::Arena ? getHome(i)
                   : buffer.space() == Space::Constant
                       ? const_cast<void *>(model.constants[buffer.constant()])
                       : state[i].get();
  }
  for (size_t region = 0; region < regions.size(); ++region) {
    for (size_t i = 0; i < regions[region].size(); ++i) {
      const std::vector<uint32_t> &ids =
          plan.regions[region]->steps[i]->buffers;
      for (size_t j = 0; j < ids.size(); ++j)
        regions[region][i].buffers[j] = addresses[ids[j]];
    }
  }
}
