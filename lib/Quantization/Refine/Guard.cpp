//===- Guard.cpp - The --quant-guard pass ---------------------------------===//

#include "Noise.h"

#include "qopt/Dialect/NN/Transforms/ConvForms.h"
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
/// The same where the remedy costs no time: dynamic parameters for an input
/// that is in float anyway, or a float input for a depthwise conv.
static constexpr double minDecibelsIfFree = 35;
/// The steps that a sub-range of a value must span. A term of a sum may well be
/// small.
static constexpr double minStepsOfSubrange = 16, minStepsOfTerm = 4;

namespace {
class Guard {
public:
  explicit Guard(Summaries &summaries) : summaries(summaries) {}

  void checkLayer(nn::WeightedOpInterface layer);
  void checkSubranges(Operation *op);
  void checkExactOperands(Operation *op);
  void checkOutliers();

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
  /// Those that `checkExactOperands` has seen.
  DenseSet<Value> exact;
};
} // namespace

/// The static op that makes `value`, which then never exists in float; or null.
static Operation *findStaticProducer(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<nn::ClampOpInterface>(op))
    if (Operation *before = op->getOperand(0).getDefiningOp();
        before && nn::getAbsorbedClamp(before) == op)
      op = before;
  bool isStatic = op && op->getNumOperands() != 0 && !isMeantToGiveFloats(op) &&
                  !isKeptInFloat(op) &&
                  llvm::all_of(nn::getDataUses(op), [](OpOperand &use) {
                    return use.get().getDefiningOp<DequantizeOp>() != nullptr;
                  });
  return isStatic ? op : nullptr;
}

/// A recipe leaves such operands in float anyway. A qconfig that is spelled out
/// would round a divisor to zero, or an index to another.
void Guard::checkExactOperands(Operation *op) {
  if (!nn::has<nn::Primitive, nn::Singular>(op))
    return;
  SmallVector<Value> pending(op->getOperands());
  while (!pending.empty()) {
    Value value = getUnrounded(pending.pop_back_val());
    if (!exact.insert(value).second)
      continue;
    if (findStaticProducer(value) && summaries.contains(value))
      sensitive.try_emplace(value,
                            llvm::formatv("'{0}' would magnify its rounding",
                                          nn::getLayerName(op)));
    auto producer = value.getDefiningOp<nn::LayerOpInterface>();
    if (producer && !isa<nn::WeightedOpInterface>(*producer) &&
        !nn::has<nn::Activation, nn::Normalizing>(producer))
      llvm::append_range(pending, producer->getOperands());
  }
}

void Guard::checkLayer(nn::WeightedOpInterface layer) {
  Value value = getUnrounded(layer.getInput());
  std::optional<LayerWeights> weights =
      find(value) ? LayerWeights::read(layer) : std::nullopt;
  const Summary *input = weights ? findInput(summaries, *weights) : nullptr;
  if (!weights || !input)
    return;
  weighed.insert(value);
  bool isDepthwise = nn::isDepthwiseConv(layer);
  // Its sums have few terms, so rounding would take as long as it saves.
  if (isDepthwise && nn::has<nn::Activation>(value.getDefiningOp()) &&
      !findStaticProducer(value)) {
    sensitive.try_emplace(
        value, "a depthwise conv is as fast with the floats of an activation");
    return;
  }
  Noise noise(*weights, *input);
  double decibels = -10 * std::log10(isDepthwise ? noise.ofInputByChannel()
                                                 : noise.ofInput());
  bool isFree =
      isDepthwise || (nn::worksByToken(layer) && !findStaticProducer(value));
  if (decibels < (isFree ? minDecibelsIfFree : minDecibels))
    sensitive.try_emplace(
        value, llvm::formatv("{0} of '{1}' would leave '{2}' only {3:f0} dB",
                             isDepthwise ? "the outliers" : "one scale for all",
                             input->name, nn::getLayerName(layer), decibels));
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
      guard.checkExactOperands(op);
    });
    guard.checkOutliers();
    if (guard.sensitive.empty())
      return markAllAnalysesPreserved();

    for (auto &[value, summary] : summaries)
      if (summary.sensitive.empty())
        summary.sensitive = guard.sensitive.lookup(value);
    writeSummaries(module, summaries);
  }
};
} // namespace
