//===- ChoosePrecisions.cpp - How each fused group is quantized -----------===//

#include "ChoosePrecisions.h"
#include "IntegerRegions.h"
#include "Quantization/Analysis/Heads.h"
#include "Quantization/Statistics/Summaries.h"

#include "qopt/Dialect/NN/Transforms/ConvForms.h"
#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Reasons.h"
#include "qopt/Dialect/QuantPattern/Analysis/MissingValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Activations = Precision::Activations;

bool quant_pattern::isRead(Value value) {
  return !llvm::all_of(value.getUsers(), llvm::IsaPred<SummaryOp>);
}

/// The values whose elements end up in the caller's own tensors.
static DenseSet<Value> findValuesWrittenToInputs(ModuleOp module) {
  SetVector<Value> found;
  module.walk([&](func::ReturnOp op) {
    for (OpOperand &result : op->getOpOperands())
      if (op.getParentOp().getResultAttr(
              result.getOperandNumber(),
              nn::NNDialect::WrittenInputAttrHelper::getNameStr()))
        found.insert(result.get());
  });
  for (size_t next = 0; next != found.size(); ++next)
    if (Operation *op = lookIntoGroup(found[next]).getDefiningOp();
        nn::has<nn::DataMovement>(op))
      found.insert_range(op->getOperands());
  return {found.begin(), found.end()};
}

static std::string describeTypes(const QConfig &qconfig) {
  if (qconfig.isRecipe())
    return qconfig.str();
  auto getName = [](const QuantSpec &spec) {
    return dtypeNames[llvm::to_underlying(spec.type)];
  };
  return llvm::formatv("{0}{1} activations and {2} weights",
                       qconfig.activation.dynamic ? "dynamic " : "",
                       getName(qconfig.activation), getName(qconfig.weight));
}

static bool hasStaticInputs(const QConfig &qconfig, const Operands &operands) {
  return !qconfig.activation.dynamic && qconfig.activation.type != DType::F32 &&
         !operands.inputs.empty();
}

namespace {
/// A fused group, with what the rules say of it.
struct Group {
  FusedOp fused;
  SmallVector<Operation *> ops;
  /// Null where the backend has none.
  const QuantPattern *pattern;
  const Rule *rule;
};

class Chooser {
public:
  Chooser(ModuleOp module, ArrayRef<Group> groups, const Backend &backend,
          bool spares);

  FailureOr<Precisions> choose(ArrayRef<Group> groups);

private:
  nn::Quantization decide(const Group &group);
  std::string describeMisfit(const Group &group);
  std::optional<QConfig> findQConfigForHead(const Group &group) const;
  bool isForced(const Group &group, const Operands &operands) const;
  StringRef findHarm(const Group &group, const Operands &operands) const;
  StringRef findHarmToResult(const Operands &operands) const;
  std::optional<Activations> chooseActivations(const Group &group,
                                               const Operands &operands,
                                               const QConfig &qconfig);

  const Backend &backend;
  bool spares;
  DenseSet<Operation *> heads;
  DenseSet<Value> written;
  /// Why each of these values must not be rounded with static parameters.
  DenseMap<Value, StringRef> sensitive;
  Dependences dependences;
  Infinities infinities;
  MissingValues missing;

  Precisions precisions;
  DenseSet<Value> quantizedResults;
  /// The groups whose fate may differ from that in an earlier placement.
  DenseSet<Operation *> reconsidered;
  /// For each rule that names ops, one that the backend cannot give its
  /// qconfig.
  llvm::MapVector<const Rule *, std::pair<Operation *, std::string>> misfits;
  DenseSet<const Rule *> rulesThatFit;
};
} // namespace

Chooser::Chooser(ModuleOp module, ArrayRef<Group> groups,
                 const Backend &backend, bool spares)
    : backend(backend), spares(spares),
      heads(findHeadsAndTiedTables(llvm::map_to_vector(
          groups, [](const Group &group) { return group.ops.front(); }))),
      written(findValuesWrittenToInputs(module)), missing(module) {
  // A tied table follows its head, so that it is stored once.
  for (const Group &group : groups)
    if (Operation *op = group.ops.front();
        group.rule->level != Rule::Level::Global && heads.erase(op) &&
        !isa<nn::EmbeddingOp>(op))
      heads.clear();
  module.walk([&](SummaryOp op) {
    if (std::optional<StringRef> reason = op.getSensitive())
      sensitive[op.getInput()] = *reason;
  });
}

std::string Chooser::describeMisfit(const Group &group) {
  Operation *first = group.ops.front();
  std::string reason = group.pattern
                           ? llvm::formatv("backend {0} has no {1} with {2}",
                                           backend.name, nn::getKind(first),
                                           describeTypes(group.rule->qconfig))
                                 .str()
                           : llvm::formatv("backend {0} has no quantized {1}",
                                           backend.name, nn::getKind(first))
                                 .str();
  if (group.rule->level > Rule::Level::Type &&
      namesOpItself(*group.rule, first))
    misfits.try_emplace(group.rule, first, reason);
  return reason;
}

/// A few channels of a head's input dwarf the others, so rounding that input
/// costs a language model much of its skill, and so do weights of 4 bits.
std::optional<QConfig> Chooser::findQConfigForHead(const Group &group) const {
  const QConfig &asked = group.rule->qconfig;
  if (!heads.contains(group.ops.front()) || !group.pattern ||
      !asked.weight.isInteger())
    return std::nullopt;
  std::optional<QConfig> precise = QConfig::lookUpRecipe("int8-weight-only");
  bool fits = llvm::any_of(group.pattern->dtypeConfigs, [&](const auto &types) {
    return types.fits(*precise, /*hasWeight=*/true,
                      !Operands(group.fused, *group.pattern).inputs.empty());
  });
  return fits && precise != asked ? precise : std::nullopt;
}

/// A qconfig that is spelled out is followed as torch.ao would, and so is a
/// rule that asks for this very op without a weight.
bool Chooser::isForced(const Group &group, const Operands &operands) const {
  return !spares || !group.rule->qconfig.isRecipe() ||
         (operands.weights.empty() &&
          namesOpItself(*group.rule, group.ops.front()));
}

/// Empty if it may be rounded.
StringRef Chooser::findHarmToResult(const Operands &operands) const {
  // The caller passes such a tensor in again, so errors would add up.
  return written.contains(operands.result) ? "its result is written to an input"
                                           : sensitive.lookup(operands.result);
}

/// Why the group cannot have static inputs; empty if it can.
StringRef Chooser::findHarm(const Group &group,
                            const Operands &operands) const {
  Operation *first = group.ops.front();
  if (operands.weights.empty() && !findHarmToResult(operands).empty())
    return findHarmToResult(operands);
  for (OpOperand *use : operands.inputs)
    if (sensitive.lookup(use->get()) == neverReached)
      return neverReached;
  // Such a conv has no finer form in int8, and none as fast in float.
  if ((isa<nn::ConvOp>(first) && !nn::worksByToken(first) &&
       !nn::isDepthwiseConv(first)) ||
      (group.rule->level > Rule::Level::Type &&
       namesOpItself(*group.rule, first)))
    return "";
  for (OpOperand *use : operands.inputs)
    if (StringRef reason = sensitive.lookup(use->get()); !reason.empty())
      return reason;
  return "";
}

/// Nothing if the group would share the observer of an input that has none.
std::optional<Activations> Chooser::chooseActivations(const Group &group,
                                                      const Operands &operands,
                                                      const QConfig &qconfig) {
  if (!hasStaticInputs(qconfig, operands))
    return qconfig.activation.dynamic && qconfig.activation.isInteger()
               ? Activations::Dynamic
               : Activations::Float;
  bool shares = group.pattern->observation == QuantPattern::Observation::Shared;
  if (shares && llvm::none_of(operands.inputs, [&](OpOperand *use) {
        return quantizedResults.contains(use->get());
      }))
    return std::nullopt;
  return shares ? Activations::Shared : Activations::Static;
}

nn::Quantization Chooser::decide(const Group &group) {
  std::optional<QConfig> forHead = findQConfigForHead(group);
  QConfig qconfig = forHead ? *forHead : group.rule->qconfig;
  std::string rule = group.rule->str();
  auto keepInFloat = [&](std::string reason) {
    return nn::Quantization{rule, false, std::move(reason)};
  };
  if (qconfig.isNone())
    return keepInFloat(llvm::formatv("rule '{0}' keeps it in float", rule));
  if (!group.pattern)
    return keepInFloat(describeMisfit(group));
  Operands operands(group.fused, *group.pattern);
  if (std::string obstacle = operands.findObstacle(dependences, infinities);
      !obstacle.empty())
    return keepInFloat(obstacle);
  if (operands.weights.empty() && missing.carries(group.ops.front()))
    return keepInFloat("it may carry NaN to an op that handles it");
  auto findTypes = [&]() -> const DTypeConfig * {
    for (const DTypeConfig &types : group.pattern->dtypeConfigs)
      if (types.fits(qconfig, !operands.weights.empty(),
                     !operands.inputs.empty()))
        return &types;
    return nullptr;
  };
  if (!findTypes())
    return keepInFloat(describeMisfit(group));
  rulesThatFit.insert(group.rule);

  std::string note =
      hasStaticInputs(qconfig, operands) ? findHarm(group, operands).str() : "";
  bool forced = isForced(group, operands);
  if (!note.empty()) {
    qconfig.activation =
        nn::isDepthwiseConv(group.ops.front())
            ? QuantSpec()
            : QConfig::lookUpRecipe("int8-dynamic")->activation;
  } else if (!forced && qconfig.activation.dynamic &&
             qconfig.activation.isInteger() &&
             nn::isDepthwiseConv(group.ops.front())) {
    qconfig.activation = {};
    note = "a depthwise conv is faster and more precise with a float input";
  }
  if (!note.empty())
    reconsidered.insert(FusedOp(group.fused));
  if (!note.empty() && (operands.weights.empty() || !findTypes()))
    return keepInFloat(note);
  if (forHead && !operands.inputs.empty())
    note = "a language model's head keeps a float input and 8-bit weights, "
           "unless a rule names it";
  std::optional<Activations> activations =
      chooseActivations(group, operands, qconfig);
  if (!activations) {
    reconsidered.insert(FusedOp(group.fused));
    return keepInFloat("its input is not quantized");
  }

  Precision precision{operands, *activations, qconfig.activation};
  precision.isForced = forced;
  precision.roundsResult =
      precision.hasStaticInputs() && findHarmToResult(operands).empty();
  if (precision.roundsResult)
    quantizedResults.insert(operands.result);
  // No statistic tells whether a rare value decides the output.
  if (!forced && precision.hasStaticInputs())
    precision.activation.observer = ObserverMethod::MinMax;
  precision.perPixel =
      (!forced || !note.empty()) && nn::isPointwiseConv(group.ops.front());
  precision.perToken =
      findTypes()->perToken ||
      qconfig.activation.granularity == QuantSpec::Granularity::Token;
  for (OpOperand *use : operands.weights) {
    if (QuantSpec spec = qconfig.weight; spec.type != DType::F32) {
      SmallVector<int64_t> shape = getWeightScaleShape(*use, spec, note);
      precision.weights.push_back({use, spec, shape});
    }
  }
  precisions.try_emplace(FusedOp(group.fused), std::move(precision));
  return {rule, true, note};
}

FailureOr<Precisions> Chooser::choose(ArrayRef<Group> groups) {
  auto decisions = llvm::map_to_vector(
      groups, [&](const Group &group) { return decide(group); });
  DenseMap<Operation *, StringRef> spared;
  if (spares)
    spared = keepIntegersBetweenLayers(precisions);
  for (auto [group, decision] : llvm::zip(groups, decisions)) {
    FusedOp fused = group.fused;
    if (StringRef reason = spared.lookup(fused); !reason.empty())
      decision = {decision.rule, false, reason.str()};
    else if (spares && !reconsidered.contains(fused))
      continue;
    if (std::optional<StringRef> note = fused.getNote())
      decision.reason += (decision.reason.empty() ? "" : "; ") + note->str();
    for (Operation *op : group.ops)
      nn::explain(op, decision);
  }

  if (precisions.empty()) {
    nn::Reasons reasons;
    for (auto [group, decision] : llvm::zip(groups, decisions))
      if (!group.rule->qconfig.isNone())
        reasons.add(group.ops.front(), decision.reason);
    reasons.warn("nothing is quantized");
  }

  for (const auto &[rule, misfit] : misfits)
    if (!rulesThatFit.contains(rule))
      return emitError(misfit.first->getLoc())
             << rule->place << "the rule '" << rule->str()
             << "' cannot be followed for '" << nn::getLayerName(misfit.first)
             << "': " << misfit.second
             << "; give it another qconfig, or 'none'";
  return std::move(precisions);
}

FailureOr<Precisions> quant_pattern::choosePrecisions(ModuleOp module,
                                                      ArrayRef<FusedOp> fused,
                                                      const Rules &rules,
                                                      bool spares) {
  PatternTable patterns(rules.backend);
  std::vector<Group> groups;
  for (FusedOp op : fused) {
    SmallVector<Operation *> ops = getMembers(op);
    groups.push_back({op, ops, patterns.lookUp(op), &rules.resolve(ops)});
  }
  return Chooser(module, groups, rules.backend, spares).choose(groups);
}
