//===- Layout.cpp - A plan, laid out for one set of sizes -----------------===//

#include "Layout.h"

using namespace qopt_plan;
using namespace qopt_runtime;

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
  problem.hasMask = !mask.empty();
  problem.maskIsFloat = attention.mask_is_float;
  return problem;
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
    if (buffer.space() == Space::Arena && lifetimes[i].first != SIZE_MAX)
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
  for (const auto &output : entry.outputs) {
    Shape shape = sizes.getShape(output->shape);
    checkHolds(output->buffer, shape,
               getElementSize(static_cast<QoptType>(output->type)));
    outputShapes.emplace_back(shape.begin(), shape.end());
  }
  layOutRegion(entry.body, engine, other);

  for (size_t region = 0; region < regions.size(); ++region) {
    for (size_t i = 0; i < regions[region].size(); ++i) {
      const auto &delegate = regions[region][i].delegate;
      if (size_t rows = delegate ? delegate->countRowsOfEpilogue() : 0) {
        const StepT &epilogue = *plan.regions[region]->steps[i + 1];
        require(sizes[epilogue.count] == rows,
                "the plan has a malformed epilogue");
        regions[region][i].epilogue = &epilogue;
        lifetimes[epilogue.buffers.front()].size = 0;
      }
    }
  }
  arenaLayout = layOutArena(lifetimes);
}

void Layout::layOutRegion(uint32_t region, Engine &engine,
                          const Layout *other) {
  const PlanT &plan = model.plan;
  std::vector<Step> &steps = regions[region];
  for (const auto &step : plan.regions[region]->steps) {
    Step &laidOut = steps.emplace_back();
    laidOut.buffers.resize(step->buffers.size());
    size_t count = sizes[step->count];
    if (runsDelegate(*step))
      laidOut.delegate = other && isStatic(plan, *plan.delegates[step->index])
                             ? other->regions[region][steps.size() - 1].delegate
                             : LoadedDelegate::load(*step, sizes, engine);
    else if (!step->regions.empty())
      checkHolds(step->buffers[0], {}, 1);
    else if (step->action == Action::Attend)
      laidOut.attention = describeAttention(*step);
    else if (step->action == Action::Observe ||
             step->action == Action::CheckRange)
      checkHolds(step->buffers[0], {count}, sizeof(float));
    else if (step->action == Action::CheckIndices)
      checkHolds(step->buffers[0], {count},
                 plan.checks[step->index]->is_64_bit ? 8 : 4);
    if (laidOut.delegate.use_count() == 1)
      ownBytes += laidOut.delegate->ownBytes;
    for (uint32_t inner : step->regions)
      layOutRegion(inner, engine, other);
  }
}

void Layout::place(char *arena, const std::vector<Memory> &state) {
  const PlanT &plan = model.plan;
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer &buffer = plan.buffers[i];
    // Steps take one list of buffers, but never write to a constant.
    addresses[i] = buffer.space() == Space::Arena
                       ? arena + arenaLayout.offsets[i]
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
  placedAt = arena;
}
