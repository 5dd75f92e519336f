//===- QoptPlugin.cpp - qopt as a plugin for mlir-opt ---------------------===//

#include "qopt/Driver/Passes.h"
#include "qopt/InitAll.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

using namespace mlir;

/// Users may load the library as both kinds of plugin.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, [] {
    qopt::registerPasses();
#ifdef QOPT_HAS_RUNTIME
    qopt::registerDriverPasses();
#endif
  });
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qopt", QOPT_VERSION,
          [](DialectRegistry *registry) {
            qopt::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qopt", QOPT_VERSION, registerPassesOnce};
}
