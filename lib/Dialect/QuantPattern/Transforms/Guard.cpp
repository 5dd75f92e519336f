//===- Guard.cpp - Values that 8 bits would flatten -----------------------===//

#include "Guard.h"

#include "Coordinates.h"
#include "Equalize.h"
#include "Poles.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Rounding a bell-shaped tensor gives 40 dB, and its median element 20 steps.
static constexpr double minDecibels = 25, minTypicalSteps = 3;
/// The steps that a part of a value must span. A term of a sum may well be
/// small.
static constexpr double minStepsOfPart = 16, minStepsOfTerm = 4;
/// How far from zero a divisor must stay.
static constexpr double minStepsOfPole = 16;

namespace {
class Guard {
public:
  explicit Guard(Activations &activations) : activations(activations) {}

  void checkLayer(nn::WeightedOpInterface layer);
  void checkParts(Operation *op);
  void checkPoles(Operation *op);
  void checkOutliers();
  void checkCoordinates(ModuleOp module);
  void spread(ModuleOp module);

  FragileValues fragile;

private:
  void checkPart(Value part, Value whole, double minSteps);
  bool hasOutliers(Value value) const;
  bool isCovered(Value value) const;
  const Activation *findResult(Operation *op) const;
  const Activation *find(Value value) const {
    const auto *found = activations.find(getUnrounded(value));
    return found != activations.end() && found->second.typical != 0
               ? &found->second
               : nullptr;
  }

  Activations &activations;
  /// Inputs of layers, whose weights have told whether rounding harms them.
  DenseSet<Value> weighed;
};
} // namespace

void Guard::checkLayer(nn::WeightedOpInterface layer) {
  Value value = getUnrounded(layer.getInput());
  std::optional<LayerWeights> weights =
      find(value) ? LayerWeights::read(layer) : std::nullopt;
  const Activation *input =
      weights ? findInput(activations, *weights) : nullptr;
  if (!weights || !input)
    return;
  weighed.insert(value);
  double decibels = 10 * std::log10(estimateSqnr(*weights, *input));
  if (decibels >= minDecibels || std::isnan(decibels))
    return;

  std::string reason = llvm::formatv(
      "one scale for all of '{0}' would leave '{1}' only {2:f0} dB",
      input->name, nn::getLayerName(layer), decibels);
  Value equalized = equalizeInput(*weights, activations);
  weighed.insert(equalized);
  // A conv has no finer form than the static one, as a linear has by token.
  bool isConv = isa<nn::ConvOp>(layer);
  if (equalized || !isConv)
    fragile.try_emplace(value, reason);
  if (equalized && !isConv)
    fragile.try_emplace(equalized, reason);
}

void Guard::checkPart(Value part, Value whole, double minSteps) {
  const Activation *small = find(part), *large = find(whole);
  if (small && large && small->getWidth() < minSteps * large->getStep())
    fragile.try_emplace(
        getUnrounded(whole),
        llvm::formatv("the range of '{0}' would flatten '{1}', which is {2:e0} "
                      "times smaller",
                      large->name, small->name,
                      large->getWidth() / small->getWidth()));
}

void Guard::checkParts(Operation *op) {
  // A clamp's bound or a pad's value may lie far outside the input's range.
  if (isa<nn::AddOp, nn::CatOp, nn::ClampOpInterface, nn::PadOp, nn::SubOp>(op))
    for (Value operand : op->getOperands())
      checkPart(operand, op->getResult(0),
                isa<nn::AddOp, nn::SubOp>(op) ? minStepsOfTerm
                                              : minStepsOfPart);
  if (isa<nn::AdaptiveMaxPoolOp, nn::ClampOpInterface, nn::MaxPoolOp,
          nn::SliceOp>(op))
    checkPart(op->getResult(0), op->getOperand(0), minStepsOfPart);
}

void Guard::checkPoles(Operation *op) {
  for (Value pole : findPoles(op))
    if (const Activation *activation = find(pole);
        activation &&
        activation->least < minStepsOfPole * activation->getStep())
      fragile.try_emplace(pole,
                          llvm::formatv("rounding '{0}' could give a zero, "
                                        "which a later op turns into infinity",
                                        activation->name));
}

/// Whether `value` only goes into sound values, for which its steps are fine
/// enough.
bool Guard::isCovered(Value value) const {
  SmallVector<Operation *> users(value.getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    if (isa<QuantizeOp, DequantizeOp>(user)) {
      llvm::append_range(users, user->getUsers());
      continue;
    }
    const Activation *result = isa<nn::AddOp, nn::ReshapeOp, nn::SubOp>(user)
                                   ? findResult(user)
                                   : nullptr;
    if (!result || (!isa<nn::ReshapeOp>(user) &&
                    result->typical < minTypicalSteps * find(value)->getStep()))
      return false;
  }
  return true;
}

/// The result of `op` or of its clamp, if it is rounded and sound.
const Activation *Guard::findResult(Operation *op) const {
  Value result = op->getResult(0);
  if (auto clamp = nn::getOnlyUser<nn::ClampOpInterface>(result))
    result = clamp->getResult(0);
  return fragile.contains(result) || hasOutliers(result) ? nullptr
                                                         : find(result);
}

bool Guard::hasOutliers(Value value) const {
  const Activation *activation = find(value);
  // What a gate or an activation takes to nearly zero is meant to vanish.
  return activation &&
         activation->typical < minTypicalSteps * activation->getStep() &&
         !weighed.contains(value) &&
         !isa_and_present<nn::GeluOp, nn::HardsigmoidOp, nn::HardswishOp,
                          nn::LeakyReluOp, nn::MulOp, nn::SigmoidOp,
                          nn::SiluOp>(value.getDefiningOp());
}

void Guard::checkOutliers() {
  for (const auto &[value, activation] : activations) {
    if (hasOutliers(value) && !isCovered(value))
      fragile.try_emplace(
          value, llvm::formatv("the outliers of '{0}' would leave most of it "
                               "within {1:f0} steps of zero",
                               activation.name, minTypicalSteps));
  }
}

/// The least error changes an index by one, and so reads another element.
void Guard::checkCoordinates(ModuleOp module) {
  for (Value value : findCoordinates(module))
    if (const auto *found = activations.find(value);
        found != activations.end() && isa<OpResult>(value))
      fragile.try_emplace(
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
    if (std::string reason = fragile.lookup(getUnrounded(from));
        !reason.empty())
      fragile.try_emplace(getUnrounded(to), std::move(reason));
  };
  for (Operation *op : llvm::reverse(ops))
    if (op->getNumOperands() == 1 &&
        !isa<nn::LayerNormOp, nn::RmsNormOp, nn::SoftmaxOp>(op))
      pass(op->getResult(0), op->getOperand(0));
  for (Operation *op : ops)
    if (op->hasTrait<nn::DataMovement>())
      for (Value operand : op->getOperands())
        pass(operand, op->getResult(0));
}

FragileValues quant_pattern::findFragileValues(ModuleOp module,
                                               Activations &activations) {
  Guard guard(activations);
  module.walk([&](Operation *op) {
    if (auto layer = dyn_cast<nn::WeightedOpInterface>(op))
      guard.checkLayer(layer);
    else
      guard.checkParts(op);
    guard.checkPoles(op);
  });
  guard.checkOutliers();
  guard.checkCoordinates(module);
  if (!guard.fragile.empty())
    guard.spread(module);
  return std::move(guard.fragile);
}
