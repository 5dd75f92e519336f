//===- IntegerRegions.cpp - Cheap ops between static layers ---------------===//
//
// Integers make a conv or a linear faster. A cheap op, such as an add, gains
// only by sparing the conversions around it. So cheap ops join their values
// into regions, and a region is in int8 only if static layers make all that
// enters it and read all that leaves it:
//
//   conv -> add -> pool -> conv      in int8
//   conv -> add -> return            the conv gives floats
//   conv -> add(mask) -> conv        the add is in float
//
// That one rule keeps outputs in float, and arithmetic on masks, positions,
// phases, coordinates, indices, divisors and state.
//
//===----------------------------------------------------------------------===//

#include "IntegerRegions.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static bool isCheap(const Precision &precision) {
  return precision.hasStaticInputs() && precision.operands.weights.empty() &&
         !precision.isForced;
}

namespace {
class Regions {
public:
  explicit Regions(const Precisions &precisions);

  bool isInFloat(Value value) const {
    return inFloat.contains(getLeader(value));
  }

private:
  const void *getLeader(Value value) const {
    return joined.getLeaderValue(value.getAsOpaquePointer());
  }

  llvm::EquivalenceClasses<const void *> joined;
  DenseSet<const void *> inFloat;
};
} // namespace

Regions::Regions(const Precisions &precisions) {
  DenseSet<OpOperand *> staticUses;
  DenseMap<Value, const Precision *> producers;
  for (const Precision &precision : llvm::make_second_range(precisions)) {
    if (!precision.hasStaticInputs())
      continue;
    const Operands &operands = precision.operands;
    staticUses.insert_range(operands.inputs);
    if (precision.roundsResult)
      producers[operands.result] = &precision;
    joined.insert(operands.result.getAsOpaquePointer());
    if (isCheap(precision))
      for (OpOperand *use : operands.inputs)
        joined.unionSets(operands.result.getAsOpaquePointer(),
                         use->get().getAsOpaquePointer());
  }

  auto readsIntegers = [&](OpOperand &use) {
    return isa<SummaryOp>(use.getOwner()) || staticUses.contains(&use);
  };
  for (const auto *member : joined) {
    Value value = Value::getFromOpaquePointer(member->getData());
    const Precision *producer = producers.lookup(value);
    if (!producer ||
        (!producer->isForced && !llvm::all_of(value.getUses(), readsIntegers)))
      inFloat.insert(getLeader(value));
  }
}

DenseMap<Operation *, StringRef>
quant_pattern::keepIntegersBetweenLayers(Precisions &precisions) {
  DenseMap<Operation *, StringRef> removed;
  auto remove = [&] {
    for (Operation *group : llvm::make_first_range(removed))
      precisions.erase(group);
  };
  for (const auto &[group, precision] : precisions)
    if (isCheap(precision) &&
        llvm::any_of(getMembers(group), nn::has<nn::Activation>))
      removed[group] = "an activation function sees unrounded values";
  remove();

  Regions regions(precisions);
  for (auto &[group, precision] : precisions) {
    if (!precision.roundsResult || precision.isForced ||
        !regions.isInFloat(precision.operands.result))
      continue;
    precision.roundsResult = false;
    if (isCheap(precision))
      removed[group] = "int8 pays only between int8 convs and linears";
  }
  remove();
  return removed;
}
