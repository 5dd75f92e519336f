//===- Convert.cpp - The --quant-convert pass -----------------------------===//

#include "Binding.h"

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
  explicit QuantConvertPass(Statistics given)
      : statistics(std::make_shared<Statistics>(std::move(given))) {}

  LogicalResult initialize(MLIRContext *context) override {
    if (statisticsPath.empty())
      return success();
    llvm::Expected<Statistics> loaded = Statistics::load(statisticsPath);
    if (!loaded)
      return diagnose(UnknownLoc::get(context), loaded.takeError());
    statistics = std::make_shared<Statistics>(std::move(*loaded));
    return success();
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    bool wasPartitioned =
        llvm::any_of(module.getOps<func::FuncOp>(), xnn::isDelegate);
    if ((statistics && failed(checkSameModel(module, *statistics))) ||
        failed(xnn::inlineDelegates(module)))
      return failure();
    FailureOr<Bindings> bindings = chooseBindings(module, statistics.get());
    if (failed(bindings))
      return failure();

    IRRewriter rewriter(&getContext());
    replaceObservers(rewriter, module, *bindings);
    if (failed(quantizeConstants(rewriter, module)))
      return failure();
    if (!wasPartitioned)
      return success();
    OpPassManager partition(ModuleOp::getOperationName());
    partition.addPass(xnn::createXNNPartition());
    return runPipeline(partition, module);
  }

  std::shared_ptr<const Statistics> statistics;
};

} // namespace

std::unique_ptr<Pass> quant_pattern::createQuantConvert(Statistics statistics) {
  return std::make_unique<QuantConvertPass>(std::move(statistics));
}
