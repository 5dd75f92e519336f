//===- Convert.cpp - The --quant-convert pass -----------------------------===//

#include "Binding.h"
#include "CorrectBias.h"
#include "Equalize.h"
#include "Guard.h"
#include "Imported.h"
#include "Pairs.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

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
  if (llvm::Error error =
          statistics.model.checkAreOf(ModelDigests::getRecorded(module)))
    return emitError(module.getLoc())
           << llvm::toString(std::move(error)) << "; calibrate this one";
  return success();
}

namespace {
/// What `--quant-prepare` recorded in a module.
struct Preparation {
  LogicalResult read(ModuleOp module);

  bool exists = false;
  Config config;
  Backend backend;
};
} // namespace

LogicalResult Preparation::read(ModuleOp module) {
  auto *dialect = module.getContext()->getLoadedDialect<QuantPatternDialect>();
  StringAttr configText = dialect->getConfigAttrHelper().getAttr(module);
  StringAttr backendText = dialect->getBackendAttrHelper().getAttr(module);
  exists = configText && backendText;
  Location loc = module.getLoc();
  return failure(
      exists &&
      (failed(diagnose(loc, Config::parse(configText, "").moveInto(config))) ||
       failed(
           diagnose(loc, Backend::parse(backendText, "").moveInto(backend)))));
}

static LogicalResult narrow(ModuleOp module, Config &config,
                            const Preparation &prepared) {
  Location loc = module.getLoc();
  if (!prepared.exists)
    return emitError(loc, "a config for converting needs a model in which "
                          "--quant-prepare has quantized something");
  return failure(
      failed(diagnose(loc, config.narrow(prepared.config))) ||
      failed(diagnose(loc, config.checkRulesApply(module, &prepared.config))));
}

/// Fuses as `--quant-prepare` did, so that every value that is now observed was
/// then too, and places observers again without the ops that `config` spares.
static LogicalResult
placeAgain(ModuleOp module, const Preparation &preparation,
           const Config &config, const Activations &activations = {},
           const FragileValues &fragile = FragileValues()) {
  const auto &[exists, prepared, backend] = preparation;
  ValueNames names;
  for (const auto &[value, activation] : activations)
    names[value] = activation.name;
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

  FailureOr<Placement> placement =
      placeObservers(module, *matches, backend, names, fragile);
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
  module->removeAttr(QuantPatternDialect::GraphAttrHelper::getNameStr());
  module->removeAttr(QuantPatternDialect::ConfigAttrHelper::getNameStr());
  module->removeAttr(QuantPatternDialect::BackendAttrHelper::getNameStr());
}

/// Corrects the biases of the layers that read `activations`.
static LogicalResult quantizeConstants(RewriterBase &rewriter, ModuleOp module,
                                       const Activations &activations) {
  WalkResult result = module.walk([&](QuantizeOp op) -> WalkResult {
    if (!isConstantData(op))
      return WalkResult::advance();
    if (isInterrupted())
      return failure();
    llvm::Expected<ElementsAttr> value = evaluateConstantData(op);
    if (!value)
      return diagnose(op.getLoc(), value.takeError());
    for (Operation *dequantize : op->getUsers())
      for (OpOperand &use : llvm::make_early_inc_range(dequantize->getUses()))
        if (auto layer = dyn_cast<nn::WeightedOpInterface>(use.getOwner());
            layer && isa<DequantizeOp>(dequantize) &&
            &layer.getWeightMutable() == &use)
          correctBias(layer, *value, activations);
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
  QuantConvertPass(const QuantConvertOptions &options,
                   const ConvertInputs &inputs)
      : Base(options), beforeBinding(inputs.beforeBinding) {
    if (inputs.statistics)
      statistics = *inputs.statistics;
    if (inputs.config)
      config = *inputs.config;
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

  /// Leaves in `activations` what is known of the values for correcting biases.
  LogicalResult keepAccuracy(ModuleOp module, const Preparation &prepared,
                             const Config &rules, Activations &activations) {
    if (!statistics || !prepared.backend.guardsAccuracy || (!guard && !refine))
      return success();
    activations = findActivations(module, *statistics);
    if (refine)
      equalizeChannels(module, activations);
    FragileValues fragile =
        guard ? findFragileValues(module, activations) : FragileValues();
    if (!fragile.empty() &&
        failed(placeAgain(module, prepared, rules, activations, fragile)))
      return failure();
    // The guard's own ops have no statistics, but it knows their ranges.
    for (const Activation &value : llvm::make_second_range(activations))
      if (value.typical != 0)
        statistics->values.try_emplace(
            value.name,
            ValueStatistics{value.range.min, value.range.max, {}, {}, {}});
    if (!refine)
      activations.clear();
    nn::eraseDeadOps(module);
    return success();
  }

  LogicalResult convert(ModuleOp module) {
    bool wasPartitioned =
        llvm::any_of(module.getOps<func::FuncOp>(), xnn::isDelegate) ||
        module->hasAttr(xnn::XNNDialect::OptionsAttrHelper::getNameStr());
    Preparation prepared;
    if ((statistics && failed(checkSameModel(module, *statistics))) ||
        failed(xnn::inlineDelegates(module)) || failed(prepared.read(module)))
      return failure();
    if (!prepared.exists && !hasCasts(module))
      emitWarning(module.getLoc(),
                  "nothing is quantized; --quant-convert needs "
                  "--quant-prepare before it, with a recipe "
                  "other than fp32");
    Config rules = config.value_or(prepared.config);
    Activations activations;
    if ((config && (failed(narrow(module, rules, prepared)) ||
                    failed(placeAgain(module, prepared, rules)))) ||
        failed(keepAccuracy(module, prepared, rules, activations)))
      return failure();
    if (beforeBinding)
      beforeBinding(module);
    FailureOr<Bindings> bindings =
        chooseBindings(module, statistics ? &*statistics : nullptr,
                       refine && prepared.backend.guardsAccuracy);
    if (failed(bindings))
      return failure();

    IRRewriter rewriter(&getContext());
    replaceObservers(rewriter, module, *bindings);
    if (failed(quantizeConstants(rewriter, module, activations)))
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
  std::function<void(ModuleOp)> beforeBinding;
};

} // namespace

std::unique_ptr<Pass>
quant_pattern::createQuantConvert(const QuantConvertOptions &options,
                                  const ConvertInputs &inputs) {
  return std::make_unique<QuantConvertPass>(options, inputs);
}
