//===- Placement.cpp - Where observers go ---------------------------------===//

#include "Placement.h"
#include "Heads.h"
#include "Operands.h"
#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/QuantPattern/Transforms/MissingValues.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Site = Placement::Site;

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
    if (Operation *op = found[next].getDefiningOp();
        op && op->hasTrait<nn::DataMovement>())
      found.insert_range(op->getOperands());
  return {found.begin(), found.end()};
}

namespace {
class Placer {
public:
  Placer(const Backend &backend, const ValueNames &names,
         const FragileValues &fragile, DenseSet<Operation *> heads,
         ModuleOp module)
      : backend(backend), names(names), fragile(fragile),
        heads(std::move(heads)), written(findValuesWrittenToInputs(module)),
        missing(module) {}

  void place(const Match &match);
  FailureOr<Placement> finish();

private:
  nn::Quantization decide(const Match &match);
  std::string describeMisfit(const Match &match);
  std::optional<QConfig> findQConfigForHead(const Match &match) const;
  std::string findDanger(const Match &match, const Operands &operands) const;
  std::string observe(const Match &match, const Operands &operands,
                      const QConfig &qconfig, const DTypeConfig &types,
                      std::string note);
  std::string nameValue(Value value, OpOperand *reader) const;

  unsigned addObserver(const Twine &name, const QuantSpec &spec);
  unsigned observeInput(OpOperand &use, const QuantSpec &spec, bool exactly,
                        SmallVector<int64_t> scaleShape = {});
  void observeResult(Value result, unsigned observer);
  bool share(const Operands &operands);

  const QuantSpec &getSpec(size_t site) const {
    return placement.observers[placement.sites[site].observer].spec;
  }

  const Backend &backend;
  const ValueNames &names;
  const FragileValues &fragile;
  DenseSet<Operation *> heads;
  DenseSet<Value> written;
  Dependences dependences;
  Infinities infinities;
  MissingValues missing;
  Placement placement;
  /// Observers that must be one.
  llvm::IntEqClasses shared;
  /// The sites of each value, as indices.
  DenseMap<Value, SmallVector<size_t, 1>> sites;
  /// The results of quantized ops, whose first site takes every use.
  DenseSet<Value> quantizedResults;
  /// For each rule that names ops, one that the backend cannot give its
  /// qconfig.
  llvm::MapVector<const Rule *, std::pair<Operation *, std::string>> misfits;
  DenseSet<const Rule *> rulesThatFit;
};
} // namespace

//===----------------------------------------------------------------------===//
// Sites
//===----------------------------------------------------------------------===//

/// Names an activation after what makes it, else after the op that reads it.
std::string Placer::nameValue(Value value, OpOperand *reader) const {
  if (auto given = names.find(value); given != names.end())
    return given->second;
  if (Operation *clamp = value.getDefiningOp(); nn::isFiniteClamp(clamp))
    return nameValue(clamp->getOperand(0), reader);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (function && function.isPublic())
      return llvm::formatv("input{0}", argument.getArgNumber());
  } else if (Operation *producer = value.getDefiningOp();
             nn::isReported(producer) && value == producer->getResult(0)) {
    return (nn::getLayerName(producer) + ".out").str();
  }
  return llvm::formatv("{0}.in{1}", nn::getLayerName(reader->getOwner()),
                       reader->getOperandNumber());
}

unsigned Placer::addObserver(const Twine &name, const QuantSpec &spec) {
  placement.observers.push_back({name.str(), spec});
  shared.grow(placement.observers.size());
  return placement.observers.size() - 1;
}

static QuantSpec withWholeRange(QuantSpec spec) {
  spec.observer = ObserverMethod::MinMax;
  spec.observerArguments.clear();
  return spec;
}

/// Uses a site that the value already has if its type agrees, as PyTorch does.
/// With `exactly`, its range and symmetry must too.
unsigned Placer::observeInput(OpOperand &use, const QuantSpec &spec,
                              bool exactly, SmallVector<int64_t> scaleShape) {
  Value value = use.get();
  SmallVector<size_t, 1> &own = sites[value];
  const size_t *found = llvm::find_if(own, [&](size_t site) {
    const QuantSpec &other = getSpec(site);
    return other.type == spec.type && other.dynamic == spec.dynamic &&
           placement.sites[site].scaleShape == scaleShape &&
           (!exactly || std::tie(other.min, other.max, other.symmetric) ==
                            std::tie(spec.min, spec.max, spec.symmetric));
  });
  if (found == own.end()) {
    // A fixed range is that of an op's result, and says nothing of its input.
    bool isConstant = static_cast<bool>(matchConstant(value));
    bool takesAll = isConstant || spec.observer == ObserverMethod::Fixed;
    std::string name = nameValue(value, &use);
    unsigned observer =
        addObserver(name, takesAll ? withWholeRange(spec) : spec);
    found = &own.emplace_back(placement.sites.size());
    placement.sites.push_back(
        {{}, isConstant ? "" : name, observer, std::move(scaleShape)});
  }
  Site &site = placement.sites[*found];
  if (found != own.begin() || !quantizedResults.contains(value))
    site.uses.push_back(&use);
  return site.observer;
}

void Placer::observeResult(Value result, unsigned observer) {
  if (result.use_empty())
    return;
  sites[result] = {placement.sites.size()};
  quantizedResults.insert(result);
  placement.sites.push_back(
      {llvm::to_vector(llvm::make_pointer_range(result.getUses())),
       nameValue(result, &*result.use_begin()),
       observer,
       {}});
}

/// Gives the inputs and the result one observer, if an input is already
/// quantized.
bool Placer::share(const Operands &operands) {
  const auto *quantized = llvm::find_if(operands.inputs, [&](OpOperand *use) {
    return quantizedResults.contains(use->get());
  });
  if (quantized == operands.inputs.end())
    return false;
  size_t first = sites[(*quantized)->get()].front();
  unsigned observer = placement.sites[first].observer;
  QuantSpec spec = getSpec(first);
  for (OpOperand *use : operands.inputs)
    if (!matchConstant(use->get()) || !getShape(use->get()).empty())
      shared.join(observer, observeInput(*use, spec, /*exactly=*/true));
  observeResult(operands.result, observer);
  return true;
}

//===----------------------------------------------------------------------===//
// Decisions
//===----------------------------------------------------------------------===//

static std::string describeTypes(const QConfig &qconfig) {
  if (qconfig.toJSON().getAsString())
    return qconfig.str();
  auto getName = [](const QuantSpec &spec) {
    return dtypeNames[llvm::to_underlying(spec.type)];
  };
  return llvm::formatv("{0}{1} activations and {2} weights",
                       qconfig.activation.dynamic ? "dynamic " : "",
                       getName(qconfig.activation), getName(qconfig.weight));
}

std::string Placer::describeMisfit(const Match &match) {
  Operation *first = match.ops.front();
  std::string reason = match.pattern
                           ? llvm::formatv("backend {0} has no {1} with {2}",
                                           backend.name, nn::getKind(first),
                                           describeTypes(match.rule->qconfig))
                                 .str()
                           : llvm::formatv("backend {0} has no quantized {1}",
                                           backend.name, nn::getKind(first))
                                 .str();
  if (match.rule->level > Rule::Level::Type &&
      namesOpItself(*match.rule, first))
    misfits.try_emplace(match.rule, first, reason);
  return reason;
}

/// A few channels of a head's input dwarf the others, so rounding that input
/// costs a language model much of its skill, and so do weights of 4 bits.
std::optional<QConfig> Placer::findQConfigForHead(const Match &match) const {
  const QConfig &asked = match.rule->qconfig;
  if (!heads.contains(match.ops.front()) || !match.pattern ||
      !asked.weight.isInteger())
    return std::nullopt;
  std::optional<QConfig> precise = QConfig::lookUpRecipe("int8-weight-only");
  bool fits = llvm::any_of(match.pattern->dtypeConfigs, [&](const auto &types) {
    return types.fits(*precise, /*hasWeight=*/true,
                      !Operands(match).inputs.empty());
  });
  return fits && precise != asked ? precise : std::nullopt;
}

/// Why the match cannot have static activations; empty if it can.
std::string Placer::findDanger(const Match &match,
                               const Operands &operands) const {
  // The caller passes such a tensor in again, so errors would add up.
  if (written.contains(operands.result))
    return "its result is written to an input";
  std::string reason = fragile.lookup(operands.result);
  // A conv rounds its input for itself, and has no finer form than the static
  // one.
  if (!isa<nn::ConvOp>(match.ops.front()))
    for (OpOperand *use : operands.inputs)
      reason = reason.empty() ? fragile.lookup(use->get()) : reason;
  return reason;
}

/// The same weights with a float result. XNNPACK has no fast dynamic conv in
/// groups.
static QuantSpec getGuardedActivation(Operation *layer) {
  auto conv = dyn_cast<nn::ConvOp>(layer);
  return conv && conv.getGroups() > 1
             ? QuantSpec()
             : QConfig::lookUpRecipe("int8-dynamic")->activation;
}

static bool hasStaticInputs(const QConfig &qconfig, const Operands &operands) {
  return !qconfig.activation.dynamic && qconfig.activation.type != DType::F32 &&
         !operands.inputs.empty();
}

/// Places the sites of a match with observers of its own, and returns `note` or
/// a later one.
std::string Placer::observe(const Match &match, const Operands &operands,
                            const QConfig &qconfig, const DTypeConfig &types,
                            std::string note) {
  StringRef name = nn::getLayerName(match.ops.front());
  const QuantSpec &activation = qconfig.activation;
  bool isOwn = hasStaticInputs(qconfig, operands) &&
               match.pattern->observation == QuantPattern::Observation::Own;
  bool perToken =
      types.perToken || activation.granularity == QuantSpec::Granularity::Token;
  for (OpOperand *use : operands.inputs) {
    if (isOwn)
      observeInput(*use, activation, /*exactly=*/false);
    else if (activation.dynamic && activation.isInteger())
      observeInput(*use, activation, /*exactly=*/true,
                   perToken ? getTokenScaleShape(*use)
                            : SmallVector<int64_t>());
  }

  // Each use of a weight has its own observer, since the scale also depends on
  // that layer's bias.
  for (OpOperand *use : operands.weights) {
    QuantSpec spec = qconfig.weight;
    if (spec.type == DType::F32)
      continue;
    SmallVector<int64_t> scaleShape = getWeightScaleShape(*use, spec, note);
    placement.sites.push_back(
        {{use}, "", addObserver(name + ".weight", spec), scaleShape});
  }
  if (isOwn)
    observeResult(operands.result, addObserver(name + ".out", activation));
  return note;
}

nn::Quantization Placer::decide(const Match &match) {
  std::optional<QConfig> forHead = findQConfigForHead(match);
  QConfig qconfig = forHead ? *forHead : match.rule->qconfig;
  std::string rule = match.rule->str();
  auto keepInFloat = [&](std::string reason) {
    return nn::Quantization{rule, false, std::move(reason)};
  };
  if (qconfig.isNone())
    return keepInFloat(llvm::formatv("rule '{0}' keeps it in float", rule));
  if (!match.pattern)
    return keepInFloat(describeMisfit(match));
  Operands operands(match);
  if (std::string obstacle = operands.findObstacle(dependences, infinities);
      !obstacle.empty())
    return keepInFloat(obstacle);
  if (operands.weights.empty() && missing.carries(match.ops.front()))
    return keepInFloat("it may carry NaN to an op that handles it");
  auto findTypes = [&]() -> const DTypeConfig * {
    for (const DTypeConfig &types : match.pattern->dtypeConfigs)
      if (types.fits(qconfig, !operands.weights.empty(),
                     !operands.inputs.empty()))
        return &types;
    return nullptr;
  };
  if (!findTypes())
    return keepInFloat(describeMisfit(match));
  rulesThatFit.insert(match.rule);

  std::string note =
      hasStaticInputs(qconfig, operands) ? findDanger(match, operands) : "";
  if (!note.empty()) {
    qconfig.activation = getGuardedActivation(match.ops.front());
    if (operands.weights.empty() || !findTypes())
      return keepInFloat(note);
  }
  if (forHead && !operands.inputs.empty())
    note = "a language model's head keeps a float input and 8-bit weights, "
           "unless a rule names it";
  if (hasStaticInputs(qconfig, operands) &&
      match.pattern->observation == QuantPattern::Observation::Shared &&
      !share(operands))
    return keepInFloat("its input is not quantized");
  return {rule, true, observe(match, operands, qconfig, *findTypes(), note)};
}

void Placer::place(const Match &match) {
  nn::Quantization decision = decide(match);
  if (!match.whyUnfused.empty())
    decision.reason += (decision.reason.empty() ? "" : "; ") + match.whyUnfused;
  for (Operation *op : match.ops)
    nn::explain(op, decision);
  if (!decision.isQuantized)
    llvm::append_range(placement.floatOps, match.ops);
}

FailureOr<Placement> Placer::finish() {
  for (const auto &[rule, misfit] : misfits)
    if (!rulesThatFit.contains(rule))
      return emitError(misfit.first->getLoc())
             << rule->place << "the rule '" << rule->str()
             << "' cannot be followed for '" << nn::getLayerName(misfit.first)
             << "': " << misfit.second
             << "; give it another qconfig, or 'none'";

  // A class is like its first observer, but a fixed range may not cover it.
  shared.compress();
  std::vector<Placement::Observer> merged;
  for (auto [index, observer] : llvm::enumerate(placement.observers)) {
    if (shared[index] == merged.size())
      merged.push_back(std::move(observer));
    else if (QuantSpec &spec = merged[shared[index]].spec;
             spec.observer == ObserverMethod::Fixed && !(spec == observer.spec))
      spec = withWholeRange(spec);
  }
  placement.observers = std::move(merged);
  for (Site &site : placement.sites)
    site.observer = shared[site.observer];
  return std::move(placement);
}

FailureOr<Placement>
quant_pattern::placeObservers(ModuleOp module, ArrayRef<Match> matches,
                              const Backend &backend, const ValueNames &names,
                              const FragileValues &fragile) {
  DenseSet<Operation *> heads = findHeadsAndTiedTables(matches);
  // A tied table follows its head, so that it is stored once.
  for (const Match &match : matches)
    if (Operation *op = match.ops.front();
        match.rule->level != Rule::Level::Global && heads.erase(op) &&
        !isa<nn::EmbeddingOp>(op))
      heads.clear();
  Placer placer(backend, names, fragile, std::move(heads), module);
  for (const Match &match : matches)
    placer.place(match);
  return placer.finish();
}
