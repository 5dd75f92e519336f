//===- Channels.cpp - Values that share channels --------------------------===//

#include "Channels.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Quantization/LayerWeights.h"
#include "qopt/Support/Verification.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static bool hasOwnChannels(nn::WeightedOpInterface layer) {
  auto conv = dyn_cast<nn::ConvOp>(*layer);
  return isa<nn::NNDialect>(layer->getDialect()) &&
         !(conv && conv.getTransposed()) &&
         matchConstant(getUnrounded(layer.getWeight())) &&
         (!layer.getBias() || matchConstant(layer.getBias()));
}

/// The dimension along which constants of `op` scale its result.
static std::optional<int64_t> getProducedAxis(Operation *op) {
  if (auto layer = dyn_cast<nn::WeightedOpInterface>(op);
      layer && hasOwnChannels(layer))
    return layer.getResultChannelAxis();
  if (nn::has<nn::RowNorm>(op) && op->getNumOperands() > 1 &&
      llvm::all_of(op->getOperands().drop_front(), matchConstant))
    return getShape(op->getResult(0)).size() - 1;
  return std::nullopt;
}

Channels::Channels(Operation *root) {
  constexpr int64_t conflict = -1;
  llvm::MapVector<Value, int64_t> scalable;
  llvm::EquivalenceClasses<const void *> joined;
  SmallVector<Value> pinned;
  SmallVector<nn::WeightedOpInterface> consumers;

  root->walk([&](Operation *op) {
    if (isa<ChooseQParamsOp, DequantizeOp, ObserveOp, QuantizeOp, SummaryOp>(
            op))
      return;
    auto operands = llvm::map_to_vector(op->getOperands(), getUnrounded);
    auto getAxis = [&](Value value) {
      return scalable.contains(value) ? scalable.lookup(value) : conflict;
    };
    int64_t axis = operands.empty() ? conflict : getAxis(operands.front());
    bool agree = axis != conflict && llvm::all_of(operands, [&](Value x) {
                   return getAxis(x) == axis;
                 });
    if (auto passing = dyn_cast<nn::ChannelScaleOpInterface>(op);
        agree && passing && passing.passesChannelScale(axis)) {
      scalable[op->getResult(0)] = axis;
      for (Value operand : operands)
        joined.unionSets(operand.getAsOpaquePointer(),
                         op->getResult(0).getAsOpaquePointer());
      return;
    }

    if (auto layer = dyn_cast<nn::WeightedOpInterface>(op);
        layer && hasOwnChannels(layer)) {
      Value input = getUnrounded(layer.getInput());
      int64_t own = LayerWeights::getInputAxis(layer),
              &known = axes.try_emplace(input, own).first->second;
      known = known == own ? own : conflict;
      if (getAxis(input) == own) {
        consumers.push_back(layer);
        operands.clear();
      }
    }
    llvm::append_range(pinned, operands);
    if (std::optional<int64_t> produced = getProducedAxis(op)) {
      scalable[op->getResult(0)] = *produced;
      joined.insert(op->getResult(0).getAsOpaquePointer());
    }
  });

  auto getLeader = [&](Value value) {
    return joined.getLeaderValue(value.getAsOpaquePointer());
  };
  DenseSet<const void *> pinnedLeaders;
  for (Value value : pinned)
    if (scalable.contains(value))
      pinnedLeaders.insert(getLeader(value));
  llvm::MapVector<const void *, ChannelClass> byLeader;
  for (nn::WeightedOpInterface layer : consumers)
    if (const void *leader = getLeader(getUnrounded(layer.getInput()));
        !pinnedLeaders.contains(leader))
      byLeader[leader].consumers.push_back(layer);
  for (auto [value, axis] : scalable) {
    auto *found = byLeader.find(getLeader(value));
    if (found == byLeader.end())
      continue;
    axes[value] = axis;
    found->second.values.push_back(value);
    if (getProducedAxis(value.getDefiningOp()))
      found->second.producers.push_back(value.getDefiningOp());
  }
  llvm::append_range(classes, llvm::make_second_range(byLeader));
  for (auto entry : llvm::make_early_inc_range(axes))
    if (entry.second == conflict ||
        ShapedType::isDynamic(getShape(entry.first)[entry.second]))
      axes.erase(entry.first);
}
