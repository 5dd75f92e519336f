//===- Report.h - What became of each layer -------------------------------===//

#ifndef QOPT_PIPELINE_REPORT_H
#define QOPT_PIPELINE_REPORT_H

#include "qopt/Dialect/NN/Transforms/Decisions.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// The decisions of `--quant-prepare` and `--xnn-partition`, gathered from
/// their remarks.
class Report {
public:
  /// Runs `passes`, and records the remarks that they emit in `context`. A
  /// later remark of a pass about a layer replaces the earlier one.
  llvm::Error record(MLIRContext &context, function_ref<llvm::Error()> passes);

  /// Says which layers qopt's own kernels run. That is known once the model is
  /// loaded, since it depends on the processor.
  void setLayersOnOwnKernels(ArrayRef<std::string> layers);

  ArrayRef<nn::Decision> getDecisions() const { return decisions; }

  /// Replaces the reason why `layer` is quantized as it is.
  void setReason(StringRef layer, StringRef reason);

  /// One row for each layer, and the totals.
  llvm::json::Value toJSON() const;

  /// A summary that fits a screen.
  void print(raw_ostream &os) const;

private:
  /// "xnnpack", "qopt", or "llvm" for generated code.
  StringRef getEngine(const nn::Decision &decision) const;

  llvm::StringSet<> onOwnKernels;
  std::vector<nn::Decision> decisions;
  llvm::StringMap<size_t> indexOf;
};

} // namespace mlir::qopt

#endif // QOPT_PIPELINE_REPORT_H
