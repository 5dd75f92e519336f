//===- PrintReport.cpp - The --quant-report pass --------------------------===//

#include "qopt/Driver/Executable.h"
#include "qopt/Driver/Graph.h"
#include "qopt/Driver/Passes.h"
#include "qopt/Pipeline/Report.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Error.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QUANTREPORT
#include "qopt/Driver/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct QuantReportPass : qopt::impl::QuantReportBase<QuantReportPass> {
  /// This comes before any pass of the pipeline runs.
  LogicalResult initialize(MLIRContext *context) override {
    report = std::make_shared<Report>();
    return diagnose(UnknownLoc::get(context), report->startRecording(*context));
  }

  void runOnOperation() override {
    getContext().setRemarkEngine(nullptr);
    if (failed(diagnose(getOperation().getLoc(), complete())))
      return signalPassFailure();
    report->print(llvm::errs());
    llvm::errs() << '\n';
    markAllAnalysesPreserved();
  }

  llvm::Error complete();

  std::shared_ptr<Report> report;
};
} // namespace

/// The model may have been partitioned in an earlier run, or not at all. A
/// running pass may load no dialect, so this works in a context of its own.
llvm::Error QuantReportPass::complete() {
  Graph graph;
  if (llvm::Error error = graph.copyFrom(getOperation()))
    return error;
  graph.getReport() = *report;
  ModuleOp module = graph.getModule();
  if (llvm::Error error = graph.partitionAgain())
    return error;
  if (!quant_pattern::hasObservers(module)) {
    auto executable = Executable::compile(module, CompileMode::AsItStands, 1);
    if (!executable)
      emitWarning(getOperation().getLoc(),
                  "the report cannot tell the engines apart: ")
          << llvm::toString(executable.takeError());
    else
      for (const auto &[layer, engine] :
           qopt_runtime::listEngines((*executable)->getModel()))
        graph.getReport().setEngine(layer, engine);
  }
  *report = graph.getReport();
  return llvm::Error::success();
}
