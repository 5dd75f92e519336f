//===- Instrument.cpp - The --quant-instrument pass -----------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"

#include "mlir/IR/Builders.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTINSTRUMENT
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

/// Lets the users of each unbound pair read its float input.
static void bypassUnboundPairs(ModuleOp module, bool observe) {
  module.walk([&](QuantizeOp quantize) {
    auto params = quantize.getScale().getDefiningOp<QParamsOp>();
    if (!params)
      return;
    if (observe && !matchConstant(quantize.getInput())) {
      OpBuilder builder(quantize);
      ObserveOp::create(builder, quantize.getLoc(), params.getObserver(),
                        quantize.getInput());
    }
    for (Operation *user : quantize->getUsers())
      if (auto dequantize = dyn_cast<DequantizeOp>(user))
        dequantize.replaceAllUsesWith(quantize.getInput());
  });
}

namespace {

struct QuantInstrumentPass
    : quant_pattern::impl::QuantInstrumentBase<QuantInstrumentPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(xnn::inlineDelegates(module)))
      return signalPassFailure();
    bypassUnboundPairs(module, observe);
    nn::eraseDeadOps(module);

    WalkResult leftover = module.walk([](QParamsOp op) -> WalkResult {
      return emitError(op.getLoc())
             << "observer " << op.getObserverAttr()
             << " is used outside a quantize and dequantize pair, so the model "
                "cannot run until --quant-convert has bound it";
    });
    if (leftover.wasInterrupted())
      return signalPassFailure();
    for (auto op : llvm::make_early_inc_range(module.getOps<ObserverOp>()))
      op.erase();
  }
};

} // namespace
