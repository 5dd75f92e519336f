//===- InsertObserve.cpp - The --quant-insert-observe pass ----------------===//

#include "Quantization/Analysis/Channels.h"
#include "Quantization/Prepare/RemoveQDQ.h"
#include "Quantization/Prepare/Rules.h"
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

bool quant_pattern::usesCalibration(ModuleOp module) {
  return needsCalibration(module) || module
                                         .walk([](ChooseQParamsOp op) {
                                           return op.getKey()
                                                      ? WalkResult::interrupt()
                                                      : WalkResult::advance();
                                         })
                                         .wasInterrupted();
}

static bool isNextToLayer(Value value) {
  auto isLayer = llvm::IsaPred<nn::WeightedOpInterface>;
  Operation *producer = value.getDefiningOp();
  return (producer && isLayer(producer)) ||
         llvm::any_of(value.getUsers(), isLayer);
}

namespace {
struct QuantInsertObservePass
    : quant_pattern::impl::QuantInsertObserveBase<QuantInsertObservePass> {
  using Base::Base;

  void runOnOperation() override {
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    // A value that is quantized in two ways is observed once.
    DenseSet<Value> inStaticPairs;
    DenseMap<std::pair<Value, StringRef>, ObserveOp> observed;
    auto insertObserve = [&](QuantizeOp quantize, ObserverOp observer) {
      if (!observe)
        return;
      OpBuilder builder(quantize);
      StringRef name = getValueName(quantize);
      ObserveOp &op = observed[{quantize.getInput(), name}];
      if (!op)
        op = ObserveOp::create(builder, quantize.getLoc(), name,
                               quantize.getInput(), /*rate=*/nullptr,
                               /*axis=*/nullptr, /*is_optional=*/false);
      if (!observer)
        return;
      inStaticPairs.insert(quantize.getInput());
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
    // A mask on its way to a softmax will stay in float, infinite or not.
    bool willSpare = rules.backend.guardsAccuracy &&
                     rules.config.getRules().front().qconfig.isRecipe();
    for (ObserveOp op : llvm::make_second_range(observed)) {
      Value value = op.getInput();
      if (auto found = channels.axes.find(value); found != channels.axes.end())
        op.setAxis(found->second);
      op.setIsOptional(!inStaticPairs.contains(value) ||
                       (willSpare && !isNextToLayer(value)));
    }
  }
};
} // namespace
