//===- InitAll.cpp - Register qopt's dialects and passes ------------------===//

#include "qopt/InitAll.h"

#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Dialect/Plan/IR/PlanOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Dialect/XNN/Transforms/Passes.h"
#include "qopt/Import/Passes.h"
#include "qopt/Partition/Passes.h"
#include "qopt/Pipeline/Passes.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassRegistry.h"

#include <atomic>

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
  // A pipeline cannot be registered twice.
  static std::atomic<bool> isDone = false;
  if (isDone.exchange(true))
    return;
  nn::registerNNPasses();
  xnn::registerXNNPasses();
  registerQoptImportPasses();
  quant_pattern::registerQuantizationPasses();
  registerQoptConversionPasses();
  xnn::registerPartitionPasses();
  registerQoptPipelinePasses();
  registerPipelines();
}
