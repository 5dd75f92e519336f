//===- Prepare.cpp - The --quant-prepare pass -----------------------------===//

#include "Imported.h"
#include "Pairs.h"

#include "qopt/Conversion/RaiseToNN.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/xxhash.h"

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

/// Digests the layers and their constants, but no shapes, so that statistics
/// carry over to another batch size. Stored statistics hold the result, so it
/// must stay the same in later versions.
static FailureOr<StringAttr> digestModel(ModuleOp module) {
  std::string summary;
  llvm::raw_string_ostream os(summary);
  WalkResult result = module.walk([&](nn::LayerOpInterface layer) {
    if (isInterrupted())
      return WalkResult::interrupt();
    os << layer->getName() << '(';
    for (Value operand : layer->getOperands()) {
      if (ElementsAttr attr = matchConstant(operand)) {
        llvm::Expected<ConstantData> data = ConstantData::read(attr);
        if (failed(diagnose(operand.getLoc(), data.takeError())))
          return WalkResult::interrupt();
        os << llvm::xxh3_64bits(llvm::toStringRef(data->getBytes()));
      }
      os << ',';
    }
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return StringAttr::get(module.getContext(),
                         llvm::formatv("{0:x-16}", llvm::xxh3_64bits(summary)));
}

static void recordForConverting(ModuleOp module, StringAttr digest,
                                const Config &config, const Backend &backend) {
  Builder builder(module);
  auto *dialect = module.getContext()->getLoadedDialect<QuantPatternDialect>();
  dialect->getModelAttrHelper().setAttr(module, digest);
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
    FailureOr<StringAttr> digest = digestModel(module);
    if (failed(digest))
      return failure();
    // A rule may name an op that is folded away.
    nn::nameLayers(module);
    if (failed(diagnose(module.getLoc(), config->checkRulesApply(module))))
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
    FailureOr<Placement> placement = placeObservers(*matches, *backend, names);
    if (failed(placement))
      return failure();
    insertPairs(module, *placement);
    nn::eraseDeadOps(module);
    if (!placement->sites.empty())
      recordForConverting(module, *digest, *config, *backend);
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
