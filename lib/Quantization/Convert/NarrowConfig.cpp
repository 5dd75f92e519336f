//===- NarrowConfig.cpp - The --quant-narrow-config pass ------------------===//

#include "Quantization/Prepare/Rules.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTNARROWCONFIG
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult narrow(ModuleOp module, Rules &rules, Config config) {
  Location loc = module.getLoc();
  if (!rules.exist())
    return emitError(loc, "a config for converting needs a model in which "
                          "--quant-prepare has quantized something");
  if (failed(diagnose(loc, config.narrow(rules.config))) ||
      failed(diagnose(loc, config.checkRulesApply(module, &rules.config))))
    return failure();
  rules.recordNarrowed(std::move(config));
  return success();
}

namespace {
struct QuantNarrowConfigPass
    : quant_pattern::impl::QuantNarrowConfigBase<QuantNarrowConfigPass> {
  using Base::Base;
  explicit QuantNarrowConfigPass(Config given) : config(std::move(given)) {}

  LogicalResult initialize(MLIRContext *context) override {
    return config ? success()
                  : diagnose(UnknownLoc::get(context),
                             Config::load(configPath).moveInto(config));
  }

  void runOnOperation() override {
    auto &rules = getAnalysis<Rules>();
    if (!config || failed(rules.update()) ||
        failed(narrow(getOperation(), rules, *config)))
      signalPassFailure();
  }

  std::optional<Config> config;
};
} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantNarrowConfig(Config config) {
  return std::make_unique<QuantNarrowConfigPass>(std::move(config));
}
