//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "qopt/Pipeline/Pipelines.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

/// Leaves one host function, in upstream's dialects but for sizes and steps.
static void lowerHostToLinalg(OpPassManager &pm, bool keepAttention) {
  pm.addPass(qopt::createConvertQuantPatternToLinalg());
  pm.addPass(qopt::createConvertNNToLinalg({keepAttention}));
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(tosa::createTosaToLinalgNamed());
  functions.addPass(tosa::createTosaToLinalg());
  functions.addPass(createTosaToTensorPass());
  functions.addPass(createTosaToArithPass());
  pm.addPass(createInlinerPass({}, [](OpPassManager &) {}));
  pm.addPass(createSymbolDCEPass());
}

void qopt::buildLowerDelegatesPipeline(OpPassManager &pm) {
  pm.addPass(xnn::createXNNCheckRanges());
  pm.addPass(createConvertNNToXNN());
  pm.addPass(xnn::createXNNOptimizeLayout());
  pm.addPass(xnn::createXNNWidenChannels());
}

void qopt::buildLowerToPlanPipeline(OpPassManager &pm) {
  buildLowerDelegatesPipeline(pm);
  lowerHostToLinalg(pm, /*keepAttention=*/true);
  pm.addPass(createConvertLinalgToPlan());
}

void qopt::buildReferencePipeline(OpPassManager &pm) {
  pm.addPass(xnn::createXNNInlineDelegates());
  lowerHostToLinalg(pm, /*keepAttention=*/false);
}

void qopt::buildLowerToUpstreamPipeline(OpPassManager &pm) {
  pm.addPass(xnn::createXNNInlineDelegates());
  pm.addPass(createConvertQuantPatternToLinalg());
  pm.addPass(createConvertNNToLinalg());
  pm.addPass(createConvertRestToUpstream());
}

void qopt::buildFloatPipeline(OpPassManager &pm, bool observe) {
  pm.addPass(quant_pattern::createQuantInstrument({observe}));
  pm.addPass(xnn::createXNNPartition());
}

namespace {
struct StopWhenInterrupted : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *) override {
    if (qopt::isInterrupted())
      signalPassFailure(pass);
  }
};
} // namespace

llvm::Error qopt::runPasses(ModuleOp module,
                            function_ref<void(OpPassManager &)> build) {
  PassManager pm(module->getName());
  pm.addInstrumentation(std::make_unique<StopWhenInterrupted>());
  build(pm);
  return captureDiagnostics(module.getContext(),
                            [&] { return pm.run(module); });
}
