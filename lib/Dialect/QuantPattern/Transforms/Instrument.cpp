//===- Instrument.cpp - The --quant-instrument pass -----------------------===//

#include "Channels.h"
#include "Pairs.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"

#include "mlir/IR/Builders.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTINSTRUMENT
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

namespace {
struct QuantInstrumentPass
    : quant_pattern::impl::QuantInstrumentBase<QuantInstrumentPass> {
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
    if (failed(xnn::inlineDelegates(getOperation())) ||
        failed(removePairs(getOperation(), insertObserve)))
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
