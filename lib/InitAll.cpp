//===- InitAll.cpp - Register qopt's dialects and passes ------------------===//

#include "qopt/InitAll.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Pipeline/Pipelines.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

void qopt::registerDialects(DialectRegistry &registry) {
  registry.insert<nn::NNDialect, plan::PlanDialect,
                  quant_pattern::QuantPatternDialect, xnn::XNNDialect>();
}

void qopt::registerUpstreamDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
}

void qopt::registerPasses() {
  quant_pattern::registerQuantPatternPasses();
  xnn::registerXNNPasses();
  registerQoptConversionPasses();
  PassPipelineRegistration<>(
      "qopt-lower-to-plan",
      "Lower delegates to xnn and the host function to a list of steps",
      buildLowerToPlanPipeline);
  PassPipelineRegistration<>(
      "qopt-lower-to-reference",
      "Lower to the reference computation, in upstream's dialects",
      buildLowerToUpstreamPipeline);
}
