//===- qopt-compile.cpp - Save a model for deployment ---------------------===//

#include "LoadModule.h"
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
static cl::opt<std::string>
    cpu("cpu", cl::init(Target::portableCPU.str()), cl::cat(category),
        cl::desc("The oldest processor to run on: x86-64, x86-64-v2, x86-64-v3 "
                 "(the default), x86-64-v4 or native"));
static cl::list<std::string>
    entries("entry", cl::value_desc("function"), cl::cat(category),
            cl::desc("A function to save; repeat it for several, which then "
                     "share their weights and state"));

static constexpr const char *overview =
    R"(Saves a model for qopt-run, qopt.load and the C API.

  qopt-compile quantized.mlirbc -o saved/
)";

static llvm::Error run() {
  LoadedModule source;
  if (llvm::Error error = source.load(modelPath))
    return error;
  if (quant_pattern::hasObservers(*source.module))
    return makeError("the model is prepared but not converted; run qopt-opt "
                     "--quant-convert first");
  if (llvm::none_of(source.module->getOps<func::FuncOp>(), xnn::isDelegate))
    llvm::WithColor::warning(llvm::errs(), "qopt-compile")
        << "nothing will run on XNNPACK; did --xnn-partition run?\n";
  llvm::Expected<Target> target = getTargetForCPU(cpu);
  if (!target)
    return target.takeError();
  llvm::Expected<Artifact> artifact =
      compile(*source.module, CompileMode::AsItStands, *target, entries);
  if (!artifact)
    return artifact.takeError();
  // To be killed now would leave a draft in the folder.
  static std::atomic<bool> hasSignal;
  llvm::sys::SetInterruptFunction([] { hasSignal = true; });
  InterruptScope scope([] { return hasSignal.load(); });
  return artifact->save(folder, *target, /*notes=*/"");
}

int main(int argc, char **argv) {
  return runTool(argc, argv, "qopt-compile", overview, category, run);
}
