//===- Trials.cpp - Convert one model in several ways ---------------------===//

#include "qopt/Driver/Trials.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;

Trials::Trials(const Graph &given, Options options)
    : prepared(given), options(std::move(options)) {
  prepared.getModule().walk([&](Operation *op) {
    if (nn::isReported(op))
      layers[nn::getLayerName(op)] = op;
  });
}

Expected<std::vector<Rule>> Trials::makeRules(const Changes &changes) const {
  std::vector<Rule> rules;
  for (const auto &[name, recipe] : changes) {
    Operation *layer = findLayer(name);
    std::optional<QConfig> qconfig = QConfig::lookUpRecipe(recipe);
    if (!layer || !qconfig)
      return makeError("cannot give '{0}' the recipe '{1}'", name, recipe);
    rules.push_back(makeRuleFor(layer, *qconfig));
  }
  return rules;
}

Expected<Config> Trials::makeConfig(const Changes &changes) const {
  Expected<std::vector<Rule>> rules = makeRules(changes);
  if (!rules)
    return rules.takeError();
  auto recorded = quant_pattern::getRecordedRules(prepared.getModule());
  if (!recorded)
    return recorded.takeError();
  for (const Rule &rule : *rules)
    recorded->config.addRule(rule);
  return std::move(recorded->config);
}

Expected<std::unique_ptr<Graph>>
Trials::convert(const Changes &changes, std::unique_ptr<Graph> *exact) const {
  Expected<std::vector<Rule>> rules = makeRules(changes);
  if (!rules)
    return rules.takeError();
  auto graph = std::make_unique<Graph>(prepared);
  Error error = rules->empty() ? Error::success() : graph->addRules(*rules);
  if (!error && options.roundWeights)
    error = options.roundWeights(*graph);
  if (!error)
    error = graph->convert(options.statistics, options.convert, exact);
  if (!error)
    return graph;
  graph->freeNewConstants();
  return error;
}

Expected<Trial> Trials::compile(const Changes &changes) const {
  Expected<std::unique_ptr<Graph>> converted = convert(changes);
  if (!converted)
    return converted.takeError();
  Graph &graph = **converted;
  llvm::scope_exit release([&] { graph.freeNewConstants(); });
  if (Error error = graph.partition(options.partition))
    return error;
  auto executable = Executable::compile(
      graph.getModule(), CompileMode::AsItStands, options.threads);
  if (!executable)
    return executable.takeError();
  for (const auto &[layer, engine] :
       qopt_runtime::listEngines((*executable)->getModel()))
    graph.getReport().setEngine(layer, engine);
  return Trial{std::move(*executable), std::move(graph.getReport())};
}
