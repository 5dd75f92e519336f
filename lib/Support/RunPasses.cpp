//===- RunPasses.cpp - Run a pipeline for a library user ------------------===//

#include "qopt/Support/RunPasses.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Interrupt.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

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
  // After each of the many small passes, it would take longer than they do.
  pm.enableVerifier(false);
  build(pm);
  return captureDiagnostics(module.getContext(), [&] {
    return success(succeeded(pm.run(module)) && succeeded(verify(module)));
  });
}
