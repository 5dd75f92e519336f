//===- Bind.cpp - The --quant-bind pass -----------------------------------===//

#include "ChooseQParams.h"
#include "Quantization/Prepare/Rules.h"
#include "Quantization/Statistics/Calibration.h"

#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTBIND
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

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
  module.walk([](ChooseQParamsOp op) { op.removeKeyAttr(); });
}

/// A value that `--quant-equalize-inputs` has made has no statistics, but a
/// known range.
static std::shared_ptr<const Statistics>
addSummarizedRanges(ModuleOp module, std::shared_ptr<const Statistics> loaded) {
  std::shared_ptr<Statistics> extended;
  module.walk([&](SummaryOp op) {
    if (!loaded || op.getTypical().isZero() ||
        loaded->values.count(op.getKey()))
      return;
    if (!extended)
      extended = std::make_shared<Statistics>(*loaded);
    extended->values[op.getKey().str()] = {
        op.getRange()[0], op.getRange()[1], {}, {}, {}};
  });
  return extended ? std::move(extended) : std::move(loaded);
}

namespace {
struct QuantBindPass : quant_pattern::impl::QuantBindBase<QuantBindPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    std::shared_ptr<const Statistics> statistics =
        addSummarizedRanges(module, getAnalysis<Calibration>().statistics);
    FailureOr<Bindings> bindings = chooseBindings(
        module, statistics.get(), searchScales && rules.backend.guardsAccuracy);
    if (failed(bindings))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    replaceObservers(rewriter, module, *bindings);
  }
};
} // namespace
