//===- Convert.cpp - The --quant-convert pass -----------------------------===//

#include "Binding.h"
#include "Pairs.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTCONVERT
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static LogicalResult checkSameModel(ModuleOp module,
                                    const Statistics &statistics) {
  StringAttr digest =
      QuantPatternDialect::ModelAttrHelper(module.getContext()).getAttr(module);
  if (!digest || statistics.model.empty() || digest == statistics.model)
    return success();
  return emitError(module.getLoc())
         << "the statistics are of another model (" << statistics.model
         << ", not " << digest.getValue() << "); calibrate this one";
}

/// Fuses as `--quant-prepare` did, so that every value that is now observed was
/// then too, and places observers again without the ops that `config` spares.
static LogicalResult returnToFloat(ModuleOp module, Config config) {
  auto *dialect = module.getContext()->getLoadedDialect<QuantPatternDialect>();
  StringAttr configText = dialect->getConfigAttrHelper().getAttr(module);
  StringAttr backendText = dialect->getBackendAttrHelper().getAttr(module);
  Location loc = module.getLoc();
  if (!configText || !backendText)
    return emitError(loc, "a config for converting needs a model in which "
                          "--quant-prepare has quantized something");
  Config prepared;
  Backend backend;
  if (failed(diagnose(loc, Config::parse(configText, "").moveInto(prepared))) ||
      failed(
          diagnose(loc, Backend::parse(backendText, "").moveInto(backend))) ||
      failed(diagnose(loc, config.narrow(prepared))) ||
      failed(diagnose(loc, config.checkRulesApply(module, &prepared))))
    return failure();

  ValueNames names;
  if (failed(removePairs(module, [&](QuantizeOp op, ObserverOp) {
        names[op.getInput()] =
            op.getScale().getDefiningOp<QParamsOp>().getValueName();
      })))
    return failure();
  FailureOr<std::vector<Match>> matches =
      findMatches(module, prepared, backend, names);
  if (failed(matches))
    return failure();
  for (Match &match : *matches)
    for (Operation *op : match.ops)
      if (const Rule &rule = config.resolve(op);
          rule.qconfig.isNone() && !prepared.resolve(op).qconfig.isNone())
        match.rule = &rule;

  FailureOr<Placement> placement = placeObservers(*matches, backend, names);
  if (failed(placement))
    return failure();
  insertPairs(module, *placement);
  return success();
}

static void replaceObservers(RewriterBase &rewriter, ModuleOp module,
                             const Bindings &bindings) {
  module.walk([&](QParamsOp op) {
    const BlockQParams &params = bindings.at(op.getObserverAttr().getAttr());
    rewriter.setInsertionPoint(op);
    Value scale =
        createConstant(rewriter, op.getLoc(),
                       createElements(op.getScale().getType(), params.scales));
    Value zeroPoint = createConstant(
        rewriter, op.getLoc(),
        createElements(op.getZeroPoint().getType(), params.zeroPoints));
    rewriter.replaceOp(op, {scale, zeroPoint});
  });
  module.walk([&](ObserverOp op) { rewriter.eraseOp(op); });
  module->removeAttr(QuantPatternDialect::ModelAttrHelper::getNameStr());
  module->removeAttr(QuantPatternDialect::ConfigAttrHelper::getNameStr());
  module->removeAttr(QuantPatternDialect::BackendAttrHelper::getNameStr());
}

static LogicalResult quantizeConstants(RewriterBase &rewriter,
                                       ModuleOp module) {
  WalkResult result = module.walk([&](QuantizeOp op) -> WalkResult {
    if (!isConstantData(op))
      return WalkResult::advance();
    llvm::Expected<ElementsAttr> value = evaluateConstantData(op);
    if (!value)
      return diagnose(op.getLoc(), value.takeError());
    rewriter.setInsertionPoint(op);
    rewriter.replaceOp(op, createConstant(rewriter, op.getLoc(), *value));
    return WalkResult::advance();
  });
  nn::eraseDeadOps(module);
  return failure(result.wasInterrupted());
}

namespace {

struct QuantConvertPass
    : quant_pattern::impl::QuantConvertBase<QuantConvertPass> {
  using Base::Base;
  QuantConvertPass(const Statistics *givenStatistics,
                   const Config *givenConfig) {
    if (givenStatistics)
      statistics = *givenStatistics;
    if (givenConfig)
      config = *givenConfig;
  }

  LogicalResult initialize(MLIRContext *context) override {
    Location loc = UnknownLoc::get(context);
    if (!statisticsPaths.empty() &&
        failed(diagnose(
            loc, Statistics::load(*statisticsPaths).moveInto(statistics))))
      return failure();
    return configPath.empty()
               ? success()
               : diagnose(loc, Config::load(configPath).moveInto(config));
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    bool wasPartitioned =
        llvm::any_of(module.getOps<func::FuncOp>(), xnn::isDelegate) ||
        module->hasAttr(xnn::XNNDialect::OptionsAttrHelper::getNameStr());
    if ((statistics && failed(checkSameModel(module, *statistics))) ||
        failed(xnn::inlineDelegates(module)) ||
        (config && failed(returnToFloat(module, *config))))
      return failure();
    FailureOr<Bindings> bindings =
        chooseBindings(module, statistics ? &*statistics : nullptr);
    if (failed(bindings))
      return failure();

    IRRewriter rewriter(&getContext());
    replaceObservers(rewriter, module, *bindings);
    if (failed(quantizeConstants(rewriter, module)))
      return failure();
    if (!wasPartitioned)
      return success();
    OpPassManager partition(ModuleOp::getOperationName());
    if (failed(xnn::addRecordedPartition(partition, module)))
      return failure();
    return runPipeline(partition, module);
  }

  std::optional<Statistics> statistics;
  std::optional<Config> config;
};

} // namespace

std::unique_ptr<Pass>
quant_pattern::createQuantConvert(const Statistics *statistics,
                                  const Config *config) {
  return std::make_unique<QuantConvertPass>(statistics, config);
}
