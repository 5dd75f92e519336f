//===- Guard.cpp - The --quant-guard pass ---------------------------------===//

#include "Equalization.h"
#include "Quantization/Analysis/IndexComputations.h"
#include "Quantization/Analysis/Singularities.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTGUARD
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Rounding a bell-shaped tensor gives 40 dB, and its median element 20 steps.
static constexpr double minDecibels = 25, minTypicalSteps = 3;
/// The steps that a sub-range of a value must span. A term of a sum may well be
/// small.
static constexpr double minStepsOfSubrange = 16, minStepsOfTerm = 4;
/// How far from zero a divisor must stay.
static constexpr double minStepsFromSingularity = 16;

namespace {
class Guard {
public:
  explicit Guard(Summaries &summaries) : summaries(summaries) {}

  void checkLayer(nn::WeightedOpInterface layer);
  void checkSubranges(Operation *op);
  void checkSingularities(Operation *op);
  void checkOutliers();
  void checkIndexComputations(ModuleOp module);
  void spread(ModuleOp module);

  /// Why each of these values must not be rounded with static parameters.
  DenseMap<Value, std::string> sensitive;

private:
  void checkSubrange(Value subrange, Value whole, double minSteps);
  bool hasOutliers(Value value) const;
  bool isCovered(Value value) const;
  const Summary *findResult(Operation *op) const;
  const Summary *find(Value value) const {
    const auto *found = summaries.find(getUnrounded(value));
    return found != summaries.end() && found->second.typical != 0
               ? &found->second
               : nullptr;
  }

  Summaries &summaries;
  /// Inputs of layers, whose weights have told whether rounding harms them.
  DenseSet<Value> weighed;
};
} // namespace

void Guard::checkLayer(nn::WeightedOpInterface layer) {
  Value value = getUnrounded(layer.getInput());
  std::optional<LayerWeights> weights =
      find(value) ? LayerWeights::read(layer) : std::nullopt;
  const Summary *input = weights ? findInput(summaries, *weights) : nullptr;
  if (!weights || !input)
    return;
  weighed.insert(value);
  double decibels = 10 * std::log10(estimateSqnr(*weights, *input));
  if (decibels >= minDecibels || std::isnan(decibels))
    return;

  std::string reason = llvm::formatv(
      "one scale for all of '{0}' would leave '{1}' only {2:f0} dB",
      input->name, nn::getLayerName(layer), decibels);
  Value equalized = equalizeInput(*weights, summaries);
  weighed.insert(equalized);
  // A conv has no finer form than the static one, as a linear has by token.
  bool isConv = isa<nn::ConvOp>(layer);
  if (equalized || !isConv)
    sensitive.try_emplace(value, reason);
  if (equalized && !isConv)
    sensitive.try_emplace(equalized, reason);
}

void Guard::checkSubrange(Value subrange, Value whole, double minSteps) {
  const Summary *small = find(subrange), *large = find(whole);
  if (small && large && small->getWidth() < minSteps * large->getStep())
    sensitive.try_emplace(
        getUnrounded(whole),
        llvm::formatv("the range of '{0}' would flatten '{1}', which is {2:e0} "
                      "times smaller",
                      large->name, small->name,
                      large->getWidth() / small->getWidth()));
}

void Guard::checkSubranges(Operation *op) {
  // A clamp's bound or a pad's value may lie far outside the input's range.
  if (nn::has<nn::ContainsOperands>(op))
    for (Value operand : op->getOperands())
      checkSubrange(operand, op->getResult(0),
                    nn::has<nn::Additive>(op) ? minStepsOfTerm
                                              : minStepsOfSubrange);
  if (nn::has<nn::KeepsSubrange>(op))
    checkSubrange(op->getResult(0), op->getOperand(0), minStepsOfSubrange);
}

void Guard::checkSingularities(Operation *op) {
  for (Value operand : findSingularOperands(op))
    if (const Summary *summary = find(operand);
        summary &&
        summary->least < minStepsFromSingularity * summary->getStep())
      sensitive.try_emplace(
          operand, llvm::formatv("rounding '{0}' could give a zero, "
                                 "which a later op turns into infinity",
                                 summary->name));
}

/// Whether `value` only goes into sound values, for which its steps are fine
/// enough.
bool Guard::isCovered(Value value) const {
  SmallVector<Operation *> users(value.getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<QuantizeOp, DequantizeOp, SummaryOp>(user)) {
      llvm::append_range(users, user->getUsers());
      continue;
    }
    const Summary *result =
        nn::has<nn::Additive>(user) || isa<nn::ReshapeOp>(user)
            ? findResult(user)
            : nullptr;
    if (!result || (!isa<nn::ReshapeOp>(user) &&
                    result->typical < minTypicalSteps * find(value)->getStep()))
      return false;
  }
  return true;
}

/// The result of `op` or of its clamp, if it is rounded and sound.
const Summary *Guard::findResult(Operation *op) const {
  Value result = nn::getClampedResult(op);
  return sensitive.contains(result) || hasOutliers(result) ? nullptr
                                                           : find(result);
}

bool Guard::hasOutliers(Value value) const {
  const Summary *summary = find(value);
  // What a gate or an activation takes to nearly zero is meant to vanish.
  return summary && summary->typical < minTypicalSteps * summary->getStep() &&
         !weighed.contains(value) &&
         !nn::has<nn::Gating>(value.getDefiningOp());
}

void Guard::checkOutliers() {
  for (const auto &[value, summary] : summaries) {
    if (hasOutliers(value) && !isCovered(value))
      sensitive.try_emplace(
          value, llvm::formatv("the outliers of '{0}' would leave most of it "
                               "within {1:f0} steps of zero",
                               summary.name, minTypicalSteps));
  }
}

/// The least error changes an index by one, and so reads another element.
void Guard::checkIndexComputations(ModuleOp module) {
  for (Value value : findIndexComputations(module))
    if (const auto *found = summaries.find(value);
        found != summaries.end() && isa<OpResult>(value))
      sensitive.try_emplace(
          value, llvm::formatv("rounding '{0}' could change an index that is "
                               "computed from it",
                               found->second.name));
}

/// An op that takes one tensor and no weight has the same uneven elements on
/// both of its sides.
void Guard::spread(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](nn::LayerOpInterface op) {
    if (!isa<nn::WeightedOpInterface>(*op))
      ops.push_back(op);
  });
  auto pass = [&](Value from, Value to) {
    if (std::string reason = sensitive.lookup(getUnrounded(from));
        !reason.empty())
      sensitive.try_emplace(getUnrounded(to), std::move(reason));
  };
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumOperands() == 1 && !nn::has<nn::Normalizing>(op))
      pass(op->getResult(0), op->getOperand(0));
  for (Operation *op : ops)
    if (op->hasTrait<nn::DataMovement>())
      for (Value operand : op->getOperands())
        pass(operand, op->getResult(0));
}

namespace {
struct QuantGuardPass : quant_pattern::impl::QuantGuardBase<QuantGuardPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Summaries summaries = readSummaries(module);
    if (summaries.empty())
      return markAllAnalysesPreserved();
    Guard guard(summaries);
    module.walk([&](Operation *op) {
      if (auto layer = dyn_cast<nn::WeightedOpInterface>(op))
        guard.checkLayer(layer);
      else
        guard.checkSubranges(op);
      guard.checkSingularities(op);
    });
    guard.checkOutliers();
    guard.checkIndexComputations(module);
    if (guard.sensitive.empty())
      return markAllAnalysesPreserved();

    guard.spread(module);
    for (auto &[value, summary] : summaries)
      summary.sensitive = guard.sensitive.lookup(value);
    writeSummaries(module, summaries);
    nn::eraseDeadOps(module);
  }
};
} // namespace
