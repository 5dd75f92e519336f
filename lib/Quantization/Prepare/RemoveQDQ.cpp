//===- RemoveQDQ.cpp - The --quant-remove-qdq pass ------------------------===//

#include "RemoveQDQ.h"
#include "Quantization/Statistics/Summaries.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Quantization/Passes.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTREMOVEQDQ
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

LogicalResult
quant_pattern::removePairs(ModuleOp module,
                           function_ref<void(QuantizeOp, ObserverOp)> visit) {
  SymbolTableCollection symbols;
  module.walk([&](QuantizeOp quantize) {
    if (!isa_and_present<QParamsOp, ChooseQParamsOp>(
            quantize.getScale().getDefiningOp()))
      return;
    // A value with a fixed range counts too: it needs one of its own if its op
    // returns to float.
    auto params = quantize.getScale().getDefiningOp<QParamsOp>();
    if (!getValueName(quantize).empty() &&
        !matchConstant(quantize.getInput()) &&
        !llvm::is_contained(quantize.getType().getShape(), 0))
      visit(quantize, params ? symbols.lookupNearestSymbolFrom<ObserverOp>(
                                   quantize, params.getObserverAttr())
                             : nullptr);
    for (Operation *user : quantize->getUsers())
      if (auto dequantize = dyn_cast<DequantizeOp>(user))
        dequantize.replaceAllUsesWith(quantize.getInput());
  });
  nn::eraseDeadOps(module);

  WalkResult leftover = module.walk([](QParamsOp op) -> WalkResult {
    return emitError(op.getLoc())
           << "observer " << op.getObserverAttr()
           << " is used outside a quantize and dequantize pair, so the model "
              "cannot run until --quant-convert has bound it";
  });
  if (leftover.wasInterrupted())
    return failure();
  for (auto op : llvm::make_early_inc_range(module.getOps<ObserverOp>()))
    op.erase();
  return success();
}

namespace {
struct QuantRemoveQDQPass
    : quant_pattern::impl::QuantRemoveQDQBase<QuantRemoveQDQPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    // A value that only dead ops read would go with its pair.
    nn::eraseDeadOps(module);
    Summaries summaries = readSummaries(module);
    if (failed(removePairs(module, [&](QuantizeOp op, ObserverOp) {
          summaries[op.getInput()].name = getValueName(op);
        })))
      return signalPassFailure();
    writeSummaries(module, summaries);
    module.walk([](Operation *op) {
      op->removeAttr(QuantPatternDialect::KeepFloatAttrHelper::getNameStr());
      op->removeAttr(QuantPatternDialect::FloatResultAttrHelper::getNameStr());
    });
  }
};
} // namespace
