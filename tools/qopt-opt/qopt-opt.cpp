//===- qopt-opt.cpp - mlir-opt with qopt's dialects and passes ------------===//

#include "qopt/Driver/Passes.h"
#include "qopt/InitAll.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Nesting.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qopt;

static LogicalResult report(llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error(llvm::errs(), "qopt-opt")
      << llvm::toString(std::move(error)) << '\n';
  return failure();
}

/// Upstream's driver empties the output first and deletes it after an error,
/// even if it is the input. This one replaces it only with a whole result.
static LogicalResult transform(StringRef inputPath, StringRef outputPath,
                               DialectRegistry &registry) {
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return MlirOptMain(llvm::outs(), nullptr, registry, config);
  if (inputPath == "-" && llvm::sys::Process::StandardInIsUserInput())
    llvm::errs() << "qopt-opt reads the model from the terminal; end it with "
                    "Ctrl-D, or name a file\n";

  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> input =
      openInputFile(inputPath, &problem);
  if (failed(report(input ? checkModelNesting(*input)
                          : llvm::createStringError(problem))))
    return failure();
  if (outputPath == "-")
    return MlirOptMain(llvm::outs(), std::move(input), registry, config);

  bool hasFailed = false;
  llvm::Error error = writeFile(outputPath, [&](raw_ostream &os) {
    hasFailed = failed(MlirOptMain(os, std::move(input), registry, config));
    return hasFailed ? llvm::createStringError("") : llvm::Error::success();
  });
  // The driver has printed its own diagnostics.
  return hasFailed ? failure(llvm::errorToBool(std::move(error)))
                   : report(std::move(error));
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  removeDraftsOnSignal();
  DialectRegistry registry;
  registerUpstreamDialects(registry);
  registerDialects(registry);
  registerAllPasses();
  qopt::registerPasses();
#ifdef QOPT_HAS_RUNTIME
  registerDriverPasses();
#endif
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "Quantizes models and partitions them for XNNPACK\n",
      registry);
  return asMainReturnCode(transform(input, output, registry));
}
