//===- Prepare.cpp - The --quant-prepare pass -----------------------------===//

#include "Digests.h"
#include "Imported.h"
#include "Pairs.h"

#include "qopt/Conversion/RaiseToNN.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTPREPARE
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult checkIsUnprepared(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (isa<ObserverOp>(op))
      return emitError(op->getLoc(), "the model is already prepared; "
                                     "--quant-convert comes next");
    if (xnn::isDelegate(op))
      return emitError(op->getLoc(), "the model is already partitioned; run "
                                     "--quant-prepare before --xnn-partition");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static void recordForConverting(ModuleOp module, const ModelDigests &digests,
                                const Config &config, const Backend &backend) {
  Builder builder(module);
  auto *dialect = module.getContext()->getLoadedDialect<QuantPatternDialect>();
  dialect->getModelAttrHelper().setAttr(module,
                                        builder.getStringAttr(digests.layers));
  dialect->getGraphAttrHelper().setAttr(module,
                                        builder.getStringAttr(digests.graph));
  dialect->getConfigAttrHelper().setAttr(
      module, builder.getStringAttr(config.serialize()));
  dialect->getBackendAttrHelper().setAttr(
      module, builder.getStringAttr(backend.source));
}

namespace {
struct QuantPreparePass
    : quant_pattern::impl::QuantPrepareBase<QuantPreparePass> {
  using Base::Base;

  QuantPreparePass(Config givenConfig, Backend givenBackend)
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
    if (failed(prepare(getOperation())))
      signalPassFailure();
  }

  LogicalResult prepare(ModuleOp module) {
    if (!module.getOps<ModuleOp>().empty())
      return emitError(module.getLoc(), "the module holds other modules; run "
                                        "--quant-prepare on each of those");
    if (failed(checkIsUnprepared(module)) || failed(raiseToNN(module)))
      return failure();
    FailureOr<ModelDigests> digests = digestModel(module);
    if (failed(digests))
      return failure();
    // A rule may name an op that is folded away.
    nn::nameLayers(module);
    if (failed(diagnose(module.getLoc(), config->checkRulesApply(module))) ||
        failed(diagnose(module.getLoc(), backend->checkNamesExist(module))))
      return failure();
    nn::simplify(module);
    nn::flattenDeepLinears(module);
    nn::nameLayers(module);

    if (hasCasts(module))
      return adoptCasts(module, *config);

    ValueNames names;
    FailureOr<std::vector<Match>> matches =
        findMatches(module, *config, *backend, names);
    if (failed(matches))
      return failure();
    FailureOr<Placement> placement =
        placeObservers(module, *matches, *backend, names);
    if (failed(placement))
      return failure();
    insertPairs(module, *placement);
    nn::eraseDeadOps(module);
    if (!placement->sites.empty())
      recordForConverting(module, *digests, *config, *backend);
    return success();
  }

  std::optional<Config> config;
  std::optional<Backend> backend;
};
} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantPrepare(Config config,
                                                        Backend backend) {
  return std::make_unique<QuantPreparePass>(std::move(config),
                                            std::move(backend));
}
