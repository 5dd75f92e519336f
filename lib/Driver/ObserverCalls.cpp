//===- ObserverCalls.cpp - The --convert-observe-to-calls pass ------------===//

#include "CallBuilder.h"

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Driver/Passes.h"
#include "qopt/Quantization/Statistics.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTOBSERVETOCALLS
#include "qopt/Driver/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct ConvertObserveToCallsPass
    : qopt::impl::ConvertObserveToCallsBase<ConvertObserveToCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    CallBuilder calls(module);
    auto createText = [&](ImplicitLocOpBuilder &b, StringRef text) -> Value {
      memref::GlobalOp global = calls.createBytes("text", text);
      return memref::GetGlobalOp::create(b, global.getType(), global.getName());
    };
    bool observes = false;
    module.walk([&](quant_pattern::ObserveOp op) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      calls.callOrAbort(
          b, "qoptObserve",
          {createText(b, op.getObserver()),
           CallBuilder::toBuffer(b, op.getInput()),
           arith::ConstantIntOp::create(
               b, op.getAxis() ? op.getAxisAttr().getInt() : -1, 64),
           arith::ConstantOp::create(b, op.getRate() ? op.getRateAttr()
                                                     : b.getF32FloatAttr(0)),
           arith::ConstantIntOp::create(b, op.getIsOptional(), 32)},
          "calibration failed");
      op.erase();
      observes = true;
    });
    if (!observes) {
      emitError(module.getLoc(), "the model has no observers to calibrate; run "
                                 "--quant-prepare on the float model first");
      return signalPassFailure();
    }

    ModelDigests digests = ModelDigests::getRecorded(module);
    module.walk([&](func::ReturnOp end) {
      if (!end.getParentOp().isPublic())
        return;
      ImplicitLocOpBuilder b(end.getLoc(), end);
      calls.callOrAbort(b, "qoptEndBatch",
                        {createText(b, statistics),
                         createText(b, digests.layers),
                         createText(b, digests.graph)},
                        "the statistics cannot be written");
    });
  }
};
} // namespace
