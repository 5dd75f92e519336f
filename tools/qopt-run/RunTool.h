//===- RunTool.h - The `main` of qopt-run and qopt-compile ----------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_RUNTOOL_H
#define QOPT_TOOLS_QOPT_RUN_RUNTOOL_H

#include "qopt/Support/Files.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

namespace mlir::qopt {

/// Parses the options of `category`, calls `run`, and gives the exit code.
inline int runTool(int argc, char **argv, StringRef name, StringRef overview,
                   llvm::cl::OptionCategory &category, llvm::Error (*run)()) {
  llvm::InitLLVM init(argc, argv);
  removeDraftsOnSignal();
  llvm::cl::HideUnrelatedOptions(category);
  llvm::cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "qopt " QOPT_VERSION "\n"; });
  llvm::cl::ParseCommandLineOptions(argc, argv, overview);
  if (llvm::Error error = run()) {
    llvm::WithColor::error(llvm::errs(), name)
        << toString(std::move(error)) << '\n';
    return 1;
  }
  return 0;
}

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_RUNTOOL_H
