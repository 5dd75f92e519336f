//===- PrintQConfigs.cpp - The --quant-print-qconfigs pass ----------------===//

#include "qopt/Config/Config.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTPRINTQCONFIGS
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct QuantPrintQConfigsPass
    : quant_pattern::impl::QuantPrintQConfigsBase<QuantPrintQConfigsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<Config> config = Config::load(configPath);
    if (failed(diagnose(module.getLoc(), config
                                             ? config->checkRulesApply(module)
                                             : config.takeError())))
      return signalPassFailure();

    for (const auto &[key, qconfig] : config->flatten())
      llvm::outs() << llvm::formatv("// '{0}': {1}\n", key, qconfig.str());
    module.walk([&](Operation *op) {
      if (!nn::isReported(op))
        return;
      const Rule &rule = config->resolve(op);
      llvm::outs() << llvm::formatv("// {0} gets {1} from '{2}'\n",
                                    nn::getLayerName(op), rule.qconfig.str(),
                                    rule.str());
    });
    llvm::outs().flush();
  }
};
} // namespace
