//===- qopt-compile.cpp - Save a model for deployment ---------------------===//

#include "LoadModule.h"
#include "Quantize.h"
#include "RunTool.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Driver/Compile.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <atomic>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
namespace cl = llvm::cl;

static cl::OptionCategory category("qopt-compile options");
static cl::opt<std::string> modelPath(cl::Positional, cl::Required,
                                      cl::desc("<model.mlir or .mlirbc>"),
                                      cl::cat(category));
static cl::opt<std::string> folder("o", cl::Required, cl::value_desc("folder"),
                                   cl::desc("Where to save the model"),
                                   cl::cat(category));
static cl::opt<std::string> cpu(
    "cpu", cl::init("portable"), cl::cat(category),
    cl::desc("The oldest processor to run on: x86-64, x86-64-v2, x86-64-v3, "
             "x86-64-v4, aarch64, aarch64-dotprod, aarch64-i8mm, native, or "
             "portable (the default: x86-64-v3, and on Arm aarch64)"));
static cl::list<std::string>
    entries("entry", cl::value_desc("function"), cl::cat(category),
            cl::desc("A function to save; repeat it for several, which then "
                     "share their weights and state"));

static cl::opt<std::string> recipe(
    "recipe", cl::value_desc("name or config file"), cl::cat(category),
    cl::desc("Quantize a float model first, and repair it if it needs that"));
static cl::list<std::string> calibration(cl::Positional,
                                         cl::desc("<calibration input.npy>..."),
                                         cl::cat(category));
static cl::opt<std::string>
    backend("backend", cl::init("xnnpack"), cl::cat(category),
            cl::desc("With --recipe: xnnpack, executorch or a YAML file"));
static cl::opt<double>
    minDecibels("min-sqnr-db", cl::value_desc("dB"), cl::cat(category),
                cl::desc("The score below which the model is repaired"));
static cl::opt<bool>
    guard("guard", cl::init(true), cl::cat(category),
          cl::desc("As in --quant-convert; also repair the model"));
static cl::opt<bool> refine("refine", cl::init(true), cl::cat(category),
                            cl::desc("As in --quant-convert"));
static cl::opt<std::string>
    configPath("save-config", cl::value_desc("file"), cl::cat(category),
               cl::desc("Write the config, with any repair"));
static cl::list<std::string>
    plugins("load-dialect-plugin", cl::value_desc("library"), cl::cat(category),
            cl::desc("Load the dialects of a plugin, as qopt-opt does"));

static constexpr const char *overview =
    R"(Saves a model for qopt-run, qopt.load and the C API.

  qopt-compile quantized.mlirbc -o saved/
  qopt-compile float.mlirbc batches/*.npy --recipe=int8-static -o saved/
)";

static llvm::Expected<std::unique_ptr<Graph>>
getFinalGraph(OwningOpRef<ModuleOp> module) {
  if (recipe.empty() && calibration.empty()) {
    for (const cl::Option *option : std::initializer_list<const cl::Option *>{
             &backend, &minDecibels, &guard, &refine, &configPath})
      if (option->getNumOccurrences())
        return makeError("--{0} needs --recipe or calibration files",
                         option->ArgStr);
    if (quant_pattern::hasObservers(*module))
      return makeError("the model is prepared but not converted; run qopt-opt "
                       "--quant-convert first, or give calibration files");
    return std::make_unique<Graph>(std::move(module));
  }
  if (!entries.empty())
    return makeError("--entry does not go with --recipe or calibration files; "
                     "quantize such a model with qopt-opt");
  if (std::isnan(minDecibels))
    return makeError("--min-sqnr-db must be a number");
  std::optional<double> floor;
  if (minDecibels.getNumOccurrences())
    floor = minDecibels;
  return quantize(
      std::move(module),
      {recipe, backend, calibration, {guard, refine}, floor, configPath});
}

static llvm::Error run() {
  LoadedModule source;
  if (llvm::Error error = source.load(modelPath, plugins))
    return error;
  llvm::Expected<Target> target = getTargetForCPU(cpu);
  if (!target)
    return target.takeError();
  auto graph = getFinalGraph(std::move(source.module));
  if (!graph)
    return graph.takeError();
  ModuleOp module = (*graph)->getModule();
  if (llvm::none_of(module.getOps<func::FuncOp>(), xnn::isDelegate))
    llvm::WithColor::warning(llvm::errs(), "qopt-compile")
        << "nothing will run on XNNPACK; did --xnn-partition run?\n";
  llvm::Expected<Artifact> artifact =
      compile(module, CompileMode::AsItStands, entries);
  if (!artifact)
    return artifact.takeError();
  // To be killed now would leave a draft in the folder.
  static std::atomic<bool> hasSignal;
  llvm::sys::SetInterruptFunction([] { hasSignal = true; });
  InterruptScope scope([] { return hasSignal.load(); });
  // A copy, since the linker resets the options.
  return artifact->save(std::string(folder), *target, /*notes=*/"");
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "qopt-compile", overview, category, run);
}
