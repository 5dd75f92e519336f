//===- Steps.cpp - The ways to raise the precision of layers --------------===//

#include "Steps.h"

#include "qopt/Dialect/NN/Transforms/ConvForms.h"
#include "qopt/Support/Sizes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;

/// Moving an element takes about as long as this many MACs.
static constexpr double macsOfElement = 8;

/// In MACs.
static double estimateWork(Operation *op, const nn::Decision &decision) {
  auto count = [&](Value value) {
    return static_cast<double>(
        nn::getExample(op, countElements(getSizes(value))));
  };
  double elements = count(op->getResult(0));
  if (auto layer = dyn_cast<nn::WeightedOpInterface>(op))
    elements += count(layer.getWeight());
  else if (auto lookUp = dyn_cast<nn::EmbeddingOp>(op))
    elements += count(lookUp.getTable());
  return 1 + static_cast<double>(decision.macs) + macsOfElement * elements;
}

/// Its kind, and then the part that it plays in its block.
static SmallVector<std::string, 2> getTraits(Operation *op, StringRef name) {
  auto conv = dyn_cast<nn::ConvOp>(op);
  std::string role = name.str();
  // The first number counts the blocks, and so do those next to it.
  size_t first = name.find_if(llvm::isDigit);
  if (first != StringRef::npos)
    role.erase(first, name.find_first_not_of("0123456789.", first) - first);
  return {(nn::getKind(op) + (conv && conv.getGroups() > 1 ? " in groups" : ""))
              .str(),
          role};
}

std::vector<Step>
qopt::listSteps(const Trials &trials, const Report &plain,
                function_ref<bool(const nn::Decision &)> mayChange) {
  std::vector<Step> steps(4);
  std::array<llvm::StringMap<size_t>, 4> unitOfRule;
  for (const nn::Decision &decision : plain.getDecisions()) {
    Operation *op = trials.findLayer(decision.name);
    StringRef precision = decision.execution.precision;
    if (!op || !decision.quantization.isQuantized || !mayChange(decision) ||
        !decision.execution.fusedInto.empty())
      continue;
    auto addTo = [&](size_t step, const char *recipe) {
      std::vector<Step::Unit> &units = steps[step].units;
      auto [entry, isNew] =
          unitOfRule[step].try_emplace(makeRuleFor(op, {}).str(), units.size());
      if (isNew)
        units.push_back({recipe, {}, {0, getTraits(op, decision.name)}});
      units[entry->second].layers.push_back(decision.name);
      units[entry->second].item.cost += estimateWork(op, decision);
    };
    if (!isa<nn::EmbeddingOp, nn::WeightedOpInterface>(op)) {
      // A clamp or a reshape rounds nothing that its neighbours would not.
      if (!nn::has<nn::Relayout>(op) && !isa<nn::ClampOpInterface>(op))
        addTo(0, "none");
      continue;
    }
    // Images have much the same range, but sounds do not.
    auto conv = dyn_cast<nn::ConvOp>(op);
    bool readsSignal =
        conv && conv.getStrides().size() == 1 && conv.getGroups() == 1;
    if ((nn::worksByToken(op) || readsSignal) &&
        llvm::is_contained({"int8-static", "int4-dynamic"}, precision))
      addTo(1, "int8-dynamic");
    bool staysNarrow =
        !isa<nn::ConvOp, nn::EmbeddingOp>(op) &&
        !llvm::is_contained({"int8-weight-only", "fp16-dynamic"}, precision);
    addTo(2, staysNarrow ? "int8-weight-only" : "none");
    if (staysNarrow)
      addTo(3, "none");
  }
  llvm::erase_if(steps, [](const Step &step) { return step.units.empty(); });
  return steps;
}
