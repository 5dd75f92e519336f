//===- Quantize.cpp - All stages, for qopt-compile ------------------------===//

#include "Quantize.h"
#include "Npy.h"

#include "qopt/Driver/Repair.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"

#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using llvm::Expected;

static Error prepare(Graph &graph, const QuantizeOptions &options) {
  if (quant_pattern::hasObservers(graph.getModule()))
    return options.recipe.empty()
               ? Error::success()
               : makeError("the model is prepared already; leave out --recipe");
  Expected<Config> config =
      Config::load(options.recipe.empty() ? "int8-static" : options.recipe);
  if (!config)
    return config.takeError();
  Expected<Backend> backend = Backend::load(options.backend);
  return backend ? graph.prepare(*config, *backend) : backend.takeError();
}

static Error runBatch(Executable &inFloat, ArrayRef<std::string> paths,
                      Samples &samples) {
  std::vector<Array> inputs(paths.size());
  for (auto [path, wanted, input] :
       llvm::zip(paths, inFloat.getInputs(), inputs))
    if (Error error = readNpy(path, wanted.type).moveInto(input))
      return error;
  return runNext(inFloat, inputs, [&](ArrayRef<QoptTensor> results) {
    samples.offer(llvm::map_to_vector(inputs, std::mem_fn(&Array::view)),
                  results);
  });
}

/// Sets the statistics of `options`, unless there is no data.
static Expected<Samples> calibrate(const Graph &graph,
                                   ArrayRef<std::string> paths,
                                   Trials::Options &options) {
  if (paths.empty() && quant_pattern::needsCalibration(graph.getModule()))
    return makeError("this recipe needs .npy files to calibrate on; "
                     "int8-dynamic needs none");
  if (paths.empty() || !quant_pattern::hasObservers(graph.getModule()))
    return Samples(/*isSequence=*/false);
  auto inFloat = Executable::compile(graph.getModule(), CompileMode::Calibrate,
                                     /*threads=*/0);
  if (!inFloat)
    return inFloat.takeError();
  size_t arity = (*inFloat)->getInputs().size();
  if (arity == 0 || paths.size() % arity != 0)
    return makeError("calibration needs batches of {0} input file(s), but got "
                     "{1} file(s)",
                     arity, paths.size());
  Samples samples(qopt_runtime::hasState((*inFloat)->getModel()));
  for (size_t first = 0; first < paths.size(); first += arity)
    if (Error error = runBatch(**inFloat, paths.slice(first, arity), samples))
      return makeError("calibration batch {0} ('{1}'): {2}", first / arity,
                       paths[first], toString(std::move(error)));
  options.statistics =
      std::make_shared<Statistics>((*inFloat)->getStatistics());
  return samples;
}

/// Only a terminal can rewrite its line.
static Expected<Outcome> repairWithProgress(const Trials &trials, Judge &judge,
                                            std::optional<double> minDecibels) {
  Goal goal;
  goal.minDecibels = minDecibels;
  if (llvm::errs().is_displayed())
    goal.reportProgress = [](int done, int limit) {
      llvm::errs() << "\rRepairing: trial " << done + 1 << " of " << limit;
      return Error::success();
    };
  Expected<Outcome> outcome = compileAndRepair(trials, judge, goal);
  if (goal.reportProgress)
    llvm::errs() << "\r\033[K";
  return outcome;
}

Expected<std::unique_ptr<Graph>>
qopt::quantize(OwningOpRef<ModuleOp> module, const QuantizeOptions &options) {
  Graph graph(std::move(module));
  if (Error error = prepare(graph, options))
    return error;
  Trials::Options ofTrials;
  ofTrials.convert = options.convert;
  Expected<Samples> samples = calibrate(graph, options.calibration, ofTrials);
  if (!samples)
    return samples.takeError();
  if (samples->kept.empty() && quant_pattern::hasObservers(graph.getModule()))
    llvm::WithColor::warning(llvm::errs(), "qopt-compile")
        << "without .npy files of inputs, the result is neither measured nor "
           "repaired\n";

  Trials trials(graph, std::move(ofTrials));
  Judge judge(std::move(*samples), graph.getModule());
  Expected<Outcome> outcome =
      repairWithProgress(trials, judge, options.minDecibels);
  if (!outcome)
    return outcome.takeError();
  outcome->print(llvm::outs());
  llvm::outs() << "\n";
  if (std::string shortfall = outcome->describeShortfall(); !shortfall.empty())
    llvm::WithColor::warning(llvm::errs(), "qopt-compile") << shortfall << "\n";
  if (!options.configPath.empty())
    if (Error error = writeFile(options.configPath, [&](raw_ostream &os) {
          os << llvm::formatv("{0:2}\n", outcome->config.toJSON());
          return Error::success();
        }))
      return error;

  Expected<std::unique_ptr<Graph>> result = trials.convert(outcome->changes);
  if (result)
    if (Error error = (*result)->partition({}))
      return error;
  return result;
}
