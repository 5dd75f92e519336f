//===- Migrate.cpp - From version 1 of a plan to the latest ---------------===//
//
// Version 1 has one list of steps, and its delegates are whole. The compiler
// now gives some layers steps of their own, for speed and because XNNPACK gets
// long means wrong. An old model gets those steps here.
//
//===----------------------------------------------------------------------===//

#include "Verify.h"

#include "qopt/Target/Quirks.h"

#include <map>

using namespace qopt_plan;
using namespace qopt_runtime;

void qopt_runtime::addEntryToVersion1(PlanT &plan) {
  plan.regions.clear();
  plan.regions.emplace_back(std::make_unique<RegionT>())->steps =
      std::move(plan.v1_steps);
  EntryT &entry = *plan.entries.emplace_back(std::make_unique<EntryT>());
  entry.name = "main";
  entry.symbols = std::move(plan.v1_symbols);
  entry.inputs = std::move(plan.v1_inputs);
  entry.outputs = std::move(plan.v1_outputs);
}

static bool mayBeLongMean(const PlanT &plan, const DelegateT &delegate,
                          const NodeT &node) {
  auto getDims = [&](uint32_t value) {
    std::vector<int64_t> dims;
    for (uint32_t index : delegate.values[value]->shape)
      dims.push_back(plan.sizes[index].operation() == Operation::Number
                         ? plan.sizes[index].value()
                         : -1);
    return dims;
  };
  return mlir::qopt::x86Quirks.mayWrapInMean(getDims(node.inputs[0]),
                                             getDims(node.output));
}

namespace {
/// Cuts the delegate of one step into segments, each a step of its own.
class Cutter {
public:
  Cutter(PlanT &plan, const StepT &whole);
  void cut(std::vector<std::unique_ptr<StepT>> &steps);

private:
  struct Segment {
    Action action;
    std::vector<const NodeT *> nodes;
  };

  void findSegments();
  uint32_t getBuffer(uint32_t value);
  std::unique_ptr<StepT> write(const Segment &segment);

  PlanT &plan;
  const StepT &whole;
  const DelegateT &delegate;
  std::vector<Segment> segments;
  /// The last segment that reads each value.
  std::map<uint32_t, size_t> lastReaders;
  /// Of the values that pass between steps.
  std::map<uint32_t, uint32_t> buffers;
};
} // namespace

Cutter::Cutter(PlanT &plan, const StepT &whole)
    : plan(plan), whole(whole), delegate(*plan.delegates[whole.index]) {
  for (const External &external : delegate.externals)
    buffers[external.value()] = whole.buffers.at(external.buffer());
  findSegments();
  for (size_t i = 0; i < segments.size(); ++i)
    for (const NodeT *node : segments[i].nodes)
      for (uint32_t input : node->inputs)
        if (!isDynamic(*delegate.values[input]))
          lastReaders[input] = i;
}

/// A value that is quantized dynamically cannot leave XNNPACK, so each segment
/// that reads one makes it. GEMMs that read the same one share a segment.
void Cutter::findSegments() {
  // The node that makes each such value, and how many segments there were when
  // it was last added.
  std::map<uint32_t, std::pair<const NodeT *, size_t>> quantizers;
  for (const auto &node : delegate.nodes) {
    if (isDynamic(*delegate.values[node->output])) {
      quantizers[node->output] = {node.get(), 0};
      continue;
    }
    Action action = Action::RunDelegate;
    for (Action own : {Action::RunGemm, Action::RunMean})
      if (suitsStep(own, plan, delegate, *node))
        action = own;
    // Version 1 has no float mean that is too long for XNNPACK.
    if (action == Action::RunMean &&
        delegate.values[node->output]->type == ValueType::Float)
      action = Action::RunDelegate;
    auto found = quantizers.find(node->inputs[0]);
    size_t earlier = found == quantizers.end() ? 0 : found->second.second;
    if (action == Action::RunGemm && earlier != 0 &&
        segments[earlier - 1].action == action) {
      segments[earlier - 1].nodes.push_back(node.get());
      continue;
    }
    if (action != Action::RunDelegate || segments.empty() ||
        segments.back().action != action)
      segments.push_back({action, {}});
    if (found != quantizers.end() &&
        std::exchange(found->second.second, segments.size()) != segments.size())
      segments.back().nodes.push_back(found->second.first);
    segments.back().nodes.push_back(node.get());
  }
}

uint32_t Cutter::getBuffer(uint32_t value) {
  auto [entry, isNew] = buffers.try_emplace(value, plan.buffers.size());
  if (isNew) {
    const ValueT &held = *delegate.values[value];
    plan.sizes.emplace_back(getByteSize(held, {}), 0, 0, Operation::Number);
    for (uint32_t dim : held.shape)
      plan.sizes.emplace_back(0, plan.sizes.size() - 1, dim,
                              Operation::Multiply);
    plan.buffers.emplace_back(plan.sizes.size() - 1, 0, Space::Arena);
  }
  return entry->second;
}

std::unique_ptr<StepT> Cutter::write(const Segment &segment) {
  auto step = std::make_unique<StepT>();
  auto own = std::make_unique<DelegateT>();
  std::map<uint32_t, uint32_t> ids;
  auto addValue = [&](uint32_t value, bool isOutput, bool isExternal) {
    uint32_t id = ids[value] = own->values.size();
    own->values.push_back(std::make_unique<ValueT>(*delegate.values[value]));
    if (isExternal) {
      own->externals.emplace_back(id, step->buffers.size(), isOutput);
      step->buffers.push_back(getBuffer(value));
    }
    return id;
  };
  for (const NodeT *node : segment.nodes) {
    NodeT &copy = *own->nodes.emplace_back(std::make_unique<NodeT>(*node));
    for (uint32_t &input : copy.inputs)
      input = ids.count(input)
                  ? ids[input]
                  : addValue(input, false, delegate.values[input]->data < 0);
    bool leaves = buffers.count(node->output) ||
                  &segments[lastReaders[node->output]] > &segment ||
                  node == segment.nodes.back();
    copy.output = addValue(node->output, true, leaves);
  }

  const NodeT &last = *segment.nodes.back();
  step->action = segment.action;
  step->index = plan.delegates.size();
  step->count = whole.count;
  step->layer = last.layer;
  step->is_required =
      segment.action == Action::RunMean && mayBeLongMean(plan, delegate, last);
  plan.delegates.push_back(std::move(own));
  return step;
}

void Cutter::cut(std::vector<std::unique_ptr<StepT>> &steps) {
  for (const Segment &segment : segments)
    steps.push_back(write(segment));
}

void qopt_runtime::selectKernelsInVersion1(PlanT &plan) {
  std::vector<std::unique_ptr<StepT>> &steps = plan.regions.front()->steps;
  for (std::unique_ptr<StepT> &step : std::exchange(steps, {})) {
    if (step->action == Action::RunDelegate)
      Cutter(plan, *step).cut(steps);
    else
      steps.push_back(std::move(step));
  }
}
