//===- LoadModule.h - Read a model for a tool -----------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_LOADMODULE_H
#define QOPT_TOOLS_QOPT_RUN_LOADMODULE_H

#include "qopt/InitAll.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Files.h"
#include "qopt/Support/Nesting.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::qopt {

/// A module, in a context that prints diagnostics with their source.
struct LoadedModule {
  LoadedModule()
      : context(MLIRContext::Threading::DISABLED), handler(sources, &context) {
    DialectRegistry registry;
    registerUpstreamDialects(registry);
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.printOpOnDiagnostic(false);
  }

  llvm::Error load(StringRef path, ArrayRef<std::string> plugins) {
    for (const std::string &library : plugins) {
      llvm::Expected<DialectPlugin> plugin = DialectPlugin::load(library);
      if (!plugin)
        return plugin.takeError();
      DialectRegistry registry;
      plugin->registerDialectRegistryCallbacks(registry);
      context.appendDialectRegistry(registry);
    }
    auto buffer = readFile(path);
    if (!buffer)
      return buffer.takeError();
    if (llvm::Error error = checkModelNesting(**buffer))
      return error;
    sources.AddNewSourceBuffer(std::move(*buffer), SMLoc());
    module = parseSourceFile<ModuleOp>(sources, &context);
    return module ? llvm::Error::success()
                  : makeError("'{0}' is not a valid model", path);
  }

  MLIRContext context;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler;
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_LOADMODULE_H
