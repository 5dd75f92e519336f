//===- InsertObserve.cpp - The --quant-insert-observe pass ----------------===//

#include "Quantization/Analysis/Channels.h"
#include "Quantization/Prepare/RemoveQDQ.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Quantization/Passes.h"

#include "mlir/IR/Builders.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTINSERTOBSERVE
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

bool quant_pattern::hasObservers(ModuleOp module) {
  return !module.getOps<ObserverOp>().empty();
}

bool quant_pattern::needsCalibration(ModuleOp module) {
  SymbolTableCollection symbols;
  return module
      .walk([&](QuantizeOp op) {
        return getCalibratedObserver(op, symbols) ? WalkResult::interrupt()
                                                  : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
struct QuantInsertObservePass
    : quant_pattern::impl::QuantInsertObserveBase<QuantInsertObservePass> {
  using Base::Base;

  void runOnOperation() override {
    // A value that is quantized in two ways is observed once.
    DenseMap<std::pair<Value, StringRef>, ObserveOp> observed;
    auto insertObserve = [&](QuantizeOp quantize, ObserverOp observer) {
      if (!observe)
        return;
      OpBuilder builder(quantize);
      StringRef name =
          quantize.getScale().getDefiningOp<QParamsOp>().getValueName();
      ObserveOp &op = observed[{quantize.getInput(), name}];
      if (!op)
        op = ObserveOp::create(builder, quantize.getLoc(), name,
                               quantize.getInput(), /*rate=*/nullptr,
                               /*axis=*/nullptr);
      if (observer.getMethod() == ObserverMethod::MovingAverage)
        op.setRateAttr(
            builder.getF32FloatAttr(observer.getArguments().front()));
    };
    eraseSummaries(getOperation());
    if (failed(removePairs(getOperation(), insertObserve)))
      return signalPassFailure();
    if (observed.empty())
      return;
    Channels channels(getOperation());
    for (ObserveOp op : llvm::make_second_range(observed))
      if (auto found = channels.axes.find(op.getInput());
          found != channels.axes.end())
        op.setAxis(found->second);
  }
};
} // namespace
