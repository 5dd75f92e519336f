//===- Passes.cpp - Passes that only pipelines need -----------------------===//
//
// A pipeline is a fixed list. Where its course depends on the module, one of
// these passes runs the rest as a nested pipeline.
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipeline/Passes.h"
#include "Quantization/Prepare/Rules.h"
#include "Quantization/Statistics/Calibration.h"

#include "qopt/Dialect/XNN/IR/XNNOps.h"
#include "qopt/Pipeline/Pipelines.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCHECKUNPARTITIONED
#define GEN_PASS_DEF_QOPTPARTITIONAGAIN
#define GEN_PASS_DEF_QOPTPLACEAGAIN
#define GEN_PASS_DEF_QOPTRECORDPARTITION
#include "qopt/Pipeline/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringRef recordName =
    xnn::XNNDialect::OptionsAttrHelper::getNameStr();

static Operation *findDelegate(ModuleOp module) {
  for (Operation &op : module)
    if (xnn::isDelegate(&op))
      return &op;
  return nullptr;
}

namespace {
struct QoptCheckUnpartitionedPass
    : qopt::impl::QoptCheckUnpartitionedBase<QoptCheckUnpartitionedPass> {
  void runOnOperation() override {
    Operation *delegate = findDelegate(getOperation());
    if (!delegate)
      return markAllAnalysesPreserved();
    emitError(delegate->getLoc(), "the model is already partitioned; run "
                                  "--quant-prepare before --xnn-partition");
    signalPassFailure();
  }
};

struct QoptRecordPartitionPass
    : qopt::impl::QoptRecordPartitionBase<QoptRecordPartitionPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (forget)
      module->removeAttr(recordName);
    else if (!recorded.empty() ||
             (mark && !module->hasAttr(recordName) && findDelegate(module)))
      module->setAttr(recordName, StringAttr::get(&getContext(), recorded));
    markAllAnalysesPreserved();
  }
};

struct QoptPartitionAgainPass
    : qopt::impl::QoptPartitionAgainBase<QoptPartitionAgainPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    buildPartitionPipeline(pm, {});
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto text = dyn_cast_if_present<StringAttr>(module->removeAttr(recordName));
    if (!text)
      return markAllAnalysesPreserved();
    OpPassManager pm(ModuleOp::getOperationName());
    llvm::Expected<PartitionOptions> options = PartitionOptions::parse(text);
    if (!options) {
      emitError(module.getLoc(), "cannot use the recorded options: ")
          << llvm::toString(options.takeError());
      return signalPassFailure();
    }
    buildPartitionPipeline(pm, *options);
    if (failed(runPipeline(pm, module)))
      signalPassFailure();
  }
};

struct QoptPlaceAgainPass : qopt::impl::QoptPlaceAgainBase<QoptPlaceAgainPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    buildPlaceAgainPipeline(pm, /*spare=*/true);
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    auto &rules = getAnalysis<quant_pattern::Rules>();
    if (failed(rules.update()))
      return signalPassFailure();
    if (!rules.exist() || !rules.backend.guardsAccuracy ||
        (ifSensitive && !quant_pattern::hasSensitiveValues(getOperation())))
      return markAllAnalysesPreserved();
    OpPassManager pm(ModuleOp::getOperationName());
    buildPlaceAgainPipeline(pm, /*spare=*/true);
    // A nested pipeline ends by dropping all analyses.
    quant_pattern::Calibration kept = getAnalysis<quant_pattern::Calibration>();
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
    getAnalysis<quant_pattern::Calibration>() = kept;
  }
};
} // namespace
