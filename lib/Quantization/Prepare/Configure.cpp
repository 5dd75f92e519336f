//===- Configure.cpp - The --quant-configure pass -------------------------===//

#include "Rules.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTCONFIGURE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult checkCanPrepare(ModuleOp module) {
  if (!module.getOps<ModuleOp>().empty())
    return emitError(module.getLoc(), "the module holds other modules; run "
                                      "--quant-prepare on each of those");
  if (auto observers = module.getOps<ObserverOp>(); !observers.empty())
    return emitError(
        (*observers.begin()).getLoc(),
        "the model is already prepared; --quant-convert comes next");
  return success();
}

namespace {
struct QuantConfigurePass
    : quant_pattern::impl::QuantConfigureBase<QuantConfigurePass> {
  using Base::Base;

  QuantConfigurePass(Config givenConfig, Backend givenBackend)
      : config(std::move(givenConfig)), backend(std::move(givenBackend)) {}

  LogicalResult initialize(MLIRContext *context) override {
    Location loc = UnknownLoc::get(context);
    if (!recipe.empty() && !configPath.empty())
      return emitError(loc, "give either 'recipe' or 'config', not both");
    std::string source = recipe + configPath;
    if (!config &&
        failed(
            diagnose(loc, Config::load(source.empty() ? "int8-static" : source)
                              .moveInto(config))))
      return failure();
    return backend
               ? success()
               : diagnose(loc, Backend::load(backendName).moveInto(backend));
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!config || !backend || failed(checkCanPrepare(module)) ||
        failed(diagnose(module.getLoc(), config->checkRulesApply(module))) ||
        failed(diagnose(module.getLoc(), backend->checkNamesExist(module))))
      return signalPassFailure();
    getAnalysis<Rules>().record(*config, *backend);
    markAllAnalysesPreserved();
  }

  std::optional<Config> config;
  std::optional<Backend> backend;
};
} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantConfigure(Config config,
                                                          Backend backend) {
  return std::make_unique<QuantConfigurePass>(std::move(config),
                                              std::move(backend));
}
