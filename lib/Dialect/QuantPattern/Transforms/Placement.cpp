//===- Placement.cpp - Where observers go ---------------------------------===//

#include "Placement.h"

#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Support/Constants.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using Observation = QuantPattern::Observation;

namespace {

/// Layers that are quantized as one, in the order they run.
struct Match {
  SmallVector<Operation *, 2> ops;
  /// Null for a layer that no pattern takes.
  const QuantPattern *pattern = nullptr;

  nn::LayerOpInterface getFirst() const {
    return cast<nn::LayerOpInterface>(ops.front());
  }
};

class Placer {
public:
  Placer(const Recipe &recipe, const Backend &backend)
      : recipe(recipe), backend(backend) {}

  void place(const Match &match);
  Placement take() { return std::move(placement); }

private:
  std::string findObstacle(const Match &match, const Resolution &resolution);
  void quantize(const Match &match, const QConfig &qconfig);
  unsigned addObserver(const Twine &name, const QuantSpec &spec);
  unsigned observeInput(nn::LayerOpInterface layer, OpOperand &use,
                        const QuantSpec &spec);

  const Recipe &recipe;
  const Backend &backend;
  Placement placement;
  /// The site of each activation, as an index.
  DenseMap<Value, size_t> sites;
  /// The results of quantized layers, which exist in no other form.
  DenseSet<Value> quantizedResults;
};

} // namespace

/// Returns every layer within `root`, each in one match, in the order they run.
static std::vector<Match> findMatches(Operation *root, const Backend &backend) {
  std::vector<Match> matches;
  DenseSet<Operation *> taken;
  root->walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](nn::LayerOpInterface layer) {
        if (taken.contains(layer))
          return;
        Match match{{layer}};
        for (const QuantPattern &pattern : backend.patterns) {
          SmallVector<Operation *, 2> ops;
          if (pattern.ops.match(layer, ops)) {
            match = {std::move(ops), &pattern};
            break;
          }
        }
        taken.insert_range(match.ops);
        matches.push_back(std::move(match));
      });
  std::reverse(matches.begin(), matches.end());
  return matches;
}

/// Names something other than constants that `value` is computed from.
static std::string describeSource(Value value) {
  SetVector<Value> values;
  values.insert(value);
  for (size_t i = 0; i < values.size(); ++i) {
    if (auto argument = dyn_cast<BlockArgument>(values[i]))
      return llvm::formatv("depends on input {0}", argument.getArgNumber());
    values.insert_range(values[i].getDefiningOp()->getOperands());
  }
  return llvm::formatv("is computed by {0}", value.getDefiningOp()->getName());
}

std::string Placer::findObstacle(const Match &match,
                                 const Resolution &resolution) {
  nn::LayerOpInterface first = match.getFirst();
  if (!resolution.qconfig)
    return llvm::formatv("rule '{0}' keeps it in float", resolution.rule);
  if (Type type = getElementTypeOrSelf(first->getResult(0)); !type.isF32())
    return llvm::formatv("it computes in {0}, not in float", type);
  if (llvm::all_of(first->getOperands(), matchConstant))
    return "it computes on constants alone";
  if (!match.pattern)
    return llvm::formatv("backend {0} has no quantized {1}", backend.name,
                         first.getKind());
  if (auto weighted = dyn_cast<nn::WeightedOpInterface>(*first)) {
    if (!matchConstant(weighted.getWeight()))
      return "weight " + describeSource(weighted.getWeight());
    if (weighted.getBias() && !matchConstant(weighted.getBias()))
      return "bias " + describeSource(weighted.getBias());
  }
  if (match.pattern->observation == Observation::SharedWithInput &&
      !quantizedResults.contains(first->getOperand(0)))
    return "its input is not quantized";
  return "";
}

unsigned Placer::addObserver(const Twine &name, const QuantSpec &spec) {
  placement.observers.push_back({name.str(), spec});
  return placement.observers.size() - 1;
}

/// Names an activation after what makes it, else after the layer that reads it.
static std::string nameInput(nn::LayerOpInterface layer, OpOperand &use) {
  if (auto argument = dyn_cast<BlockArgument>(use.get()))
    return llvm::formatv("input{0}", argument.getArgNumber());
  if (auto producer = use.get().getDefiningOp<nn::LayerOpInterface>())
    return (producer.getLayerName() + ".out").str();
  return llvm::formatv("{0}.in{1}", layer.getLayerName(),
                       use.getOperandNumber());
}

unsigned Placer::observeInput(nn::LayerOpInterface layer, OpOperand &use,
                              const QuantSpec &spec) {
  auto [entry, isNew] = sites.try_emplace(use.get(), placement.sites.size());
  if (isNew)
    placement.sites.push_back(
        {use.get(), addObserver(nameInput(layer, use), spec), {}});
  Placement::Site &site = placement.sites[entry->second];
  if (!quantizedResults.contains(use.get()))
    site.uses.push_back(&use);
  return site.observer;
}

void Placer::quantize(const Match &match, const QConfig &qconfig) {
  nn::LayerOpInterface first = match.getFirst();
  StringRef name = first.getLayerName();

  unsigned observer = 0;
  for (OpOperand &use :
       first->getOpOperands().take_front(first.getNumDataOperands()))
    observer = observeInput(first, use, qconfig.activation);

  // Each use of a weight has its own observer, since the scale also depends on
  // that layer's bias.
  if (auto weighted = dyn_cast<nn::WeightedOpInterface>(*first))
    placement.sites.push_back({weighted.getWeight(),
                               addObserver(name + ".weight", qconfig.weight),
                               {&weighted.getWeightMutable()}});

  if (match.pattern->observation == Observation::Own)
    observer = addObserver(name + ".out", qconfig.activation);
  Value result = match.ops.back()->getResult(0);
  sites[result] = placement.sites.size();
  quantizedResults.insert(result);
  placement.sites.push_back(
      {result, observer,
       llvm::to_vector(llvm::make_pointer_range(result.getUses()))});
}

void Placer::place(const Match &match) {
  Resolution resolution = recipe.resolve(match.ops.front());
  std::string obstacle = findObstacle(match, resolution);
  if (resolution.qconfig && obstacle.empty())
    quantize(match, *resolution.qconfig);
  for (Operation *op : match.ops)
    nn::explainQuantization(cast<nn::LayerOpInterface>(op), resolution.rule,
                            obstacle);
}

Placement quant_pattern::placeObservers(Operation *root, const Recipe &recipe,
                                        const Backend &backend) {
  Placer placer(recipe, backend);
  for (const Match &match : findMatches(root, backend))
    placer.place(match);
  return placer.take();
}
