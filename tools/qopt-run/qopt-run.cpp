//===- qopt-run.cpp - Run, calibrate or time a model ----------------------===//

#include "LoadModule.h"
#include "Npy.h"
#include "RunTool.h"

#include "qopt/Driver/Executable.h"
#include "qopt/Quantization/Passes.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/WithColor.h"

#include <chrono>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using qopt_runtime::Session;
namespace cl = llvm::cl;

static cl::OptionCategory category("qopt-run options");
static cl::opt<std::string>
    modelPath(cl::Positional, cl::Required,
              cl::desc("<model.mlir, .mlirbc or saved folder>"),
              cl::cat(category));
static cl::list<std::string>
    inputPaths(cl::Positional, cl::desc("<input.npy>..."), cl::cat(category));
static cl::list<std::string>
    outputPaths("o", cl::value_desc("output.npy"), cl::cat(category),
                cl::desc("Where to write a result; once for each, and then "
                         "optionally for each input that the model changes"));
static cl::opt<std::string> statisticsPath(
    "calibrate", cl::value_desc("statistics.json"), cl::cat(category),
    cl::desc("Calibrate a prepared model on the inputs, batch after batch"));
static cl::opt<bool>
    reference("reference", cl::cat(category),
              cl::desc("Run the reference graph on the host, without XNNPACK"));
static cl::opt<unsigned>
    timedRuns("time", cl::value_desc("runs"), cl::cat(category),
              cl::desc("Print the median time of this many runs"));
static cl::opt<bool> profiles("profile", cl::cat(category),
                              cl::desc("Print the time of each layer"));
static cl::opt<std::string>
    entry("entry", cl::value_desc("function"), cl::cat(category),
          cl::desc("Which of the model's functions to run"));
// libLLVM has taken the name "threads".
static cl::opt<unsigned>
    threads("num-threads", cl::cat(category),
            cl::desc("How many threads to use (default: all processors)"));
static cl::list<std::string>
    plugins("load-dialect-plugin", cl::value_desc("library"), cl::cat(category),
            cl::desc("Load the dialects of a plugin, as qopt-opt does"));

static constexpr const char *overview = R"(Runs, calibrates or times a model.

  qopt-run prepared.mlirbc batches/*.npy --calibrate statistics.json
  qopt-run quantized.mlirbc image.npy -o logits.npy --time 100
)";

namespace {

/// The inputs of one run.
class Batch {
public:
  explicit Batch(Session &session) : session(session) {}

  Error load(ArrayRef<std::string> paths) {
    arrays.assign(paths.size(), {});
    inputs.clear();
    for (auto [index, path, wanted, array] :
         llvm::enumerate(paths, session.getInputs(), arrays)) {
      if (Error error = readNpy(path, wanted.type).moveInto(array))
        return makeError("input {0}: {1}", index, toString(std::move(error)));
      inputs.push_back(array.view());
    }
    return Error::success();
  }

  Error run(function_ref<Error(ArrayRef<QoptTensor>)> consume) {
    std::optional<Error> error;
    session.run(inputs.data(), inputs.size(),
                [&](const auto &results) { error.emplace(consume(results)); });
    return error ? std::move(*error) : checkRuntime(false);
  }

  /// Drops the results. It carries the state on, but starts afresh where that
  /// fails, as when a KV cache is full.
  Error run() {
    auto once = [&] {
      return session.run(inputs.data(), inputs.size(), [](const auto &) {});
    };
    return checkRuntime(once() || (session.reset() && once()));
  }

  SmallVector<QoptTensor> inputs;

private:
  Session &session;
  std::vector<Array> arrays;
};

} // namespace

static Error calibrate(Executable &executable) {
  size_t arity = executable.getInputs().size();
  if (arity == 0 || inputPaths.empty() || inputPaths.size() % arity != 0)
    return makeError("calibration needs one or more batches of {0} input "
                     "file(s), but got {1} file(s)",
                     arity, inputPaths.size());
  Batch batch(executable);
  for (size_t first = 0; first < inputPaths.size(); first += arity) {
    if (Error error = batch.load(ArrayRef(&inputPaths[first], arity)))
      return error;
    if (Error error = batch.run())
      return makeError("calibration batch {0} ('{1}'): {2}", first / arity,
                       inputPaths[first], toString(std::move(error)));
  }
  return executable.getStatistics().save(statisticsPath);
}

static Error printTime(Batch &batch) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  while (times.size() < timedRuns) {
    Clock::time_point start = Clock::now();
    if (Error error = batch.run())
      return error;
    times.push_back(
        std::chrono::duration<double, std::milli>(Clock::now() - start)
            .count());
  }
  llvm::sort(times);
  llvm::outs() << llvm::formatv(
      "median {0:f3} ms, from {1:f3} to {2:f3} in {3} runs\n",
      times[times.size() / 2], times.front(), times.back(), times.size());
  return Error::success();
}

static Error printProfile(const Session &session, const Batch &batch) {
  constexpr unsigned defaultRuns = 20;
  std::vector<qopt_runtime::Timing> timings;
  if (!session.profile(
          batch.inputs.data(), batch.inputs.size(),
          timedRuns ? timedRuns : defaultRuns, [] { return false; }, timings))
    return checkRuntime(false);
  for (const auto &[layer, what, engine, isDelegated, microseconds] : timings)
    llvm::outs() << llvm::formatv("{0,10:f1} us  {1,-8} {2,-20} {3}\n",
                                  microseconds, engine, what, layer);
  return Error::success();
}

static Error writeResults(ArrayRef<QoptTensor> results) {
  for (auto [path, result] : llvm::zip(outputPaths, results))
    if (Error error = writeNpy(path, result))
      return error;
  if (outputPaths.empty())
    for (auto [index, result] : llvm::enumerate(results))
      llvm::outs() << llvm::formatv("result {0}: {1} {2}\n", index,
                                    qoptTypeName(result.type),
                                    formatShape({result.shape, result.rank}));
  return Error::success();
}

static Error runOnce(Session &session) {
  std::vector<QoptTensor> results = session.getOutputs();
  if (inputPaths.size() != session.getInputs().size())
    return makeError("the model takes {0} input(s), but got {1}",
                     session.getInputs().size(), inputPaths.size());
  if (!llvm::is_contained({size_t{0}, results.size(),
                           results.size() + session.getWrittenInputs().size()},
                          outputPaths.size()))
    return makeError("the model has {0} result(s), but got {1} -o option(s)",
                     results.size(), outputPaths.size());

  Batch batch(session);
  if (Error error = batch.load(inputPaths))
    return error;
  if (Error error = batch.run(writeResults))
    return error;
  if (profiles)
    if (Error error = printProfile(session, batch))
      return error;
  return timedRuns ? printTime(batch) : Error::success();
}

static Error run() {
  bool calibrates = statisticsPath.getNumOccurrences() > 0;
  if (calibrates &&
      (reference || timedRuns || profiles || !outputPaths.empty()))
    return makeError(
        "--calibrate does not go with --reference, --time, --profile or -o");
  if (llvm::sys::fs::is_directory(modelPath)) {
    if (calibrates || reference)
      return makeError(
          "--calibrate and --reference need MLIR, not a saved model");
    Session saved;
    return saved.load(modelPath, threads, entry) ? runOnce(saved)
                                                 : checkRuntime(false);
  }

  LoadedModule source;
  if (Error error = source.load(modelPath, plugins))
    return error;
  OwningOpRef<ModuleOp> &module = source.module;

  if (calibrates && !quant_pattern::hasObservers(*module))
    return makeError("the model has no observers to calibrate; run qopt-opt "
                     "--quant-prepare on the float model first");
  if (!calibrates && quant_pattern::hasObservers(*module))
    llvm::WithColor::warning(llvm::errs(), "qopt-run")
        << "the model runs in float, since --quant-convert has not bound its "
           "observers\n";

  using Mode = CompileMode;
  Mode mode = reference ? Mode::Reference : Mode::AsItStands;
  auto executable = Executable::compile(
      *module, calibrates ? Mode::Calibrate : mode, threads, entry);
  if (!executable)
    return executable.takeError();
  return calibrates ? calibrate(**executable) : runOnce(**executable);
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "qopt-run", overview, category, run);
}
