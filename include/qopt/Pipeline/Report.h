//===- Report.h - What became of each layer -------------------------------===//

#ifndef QOPT_PIPELINE_REPORT_H
#define QOPT_PIPELINE_REPORT_H

#include "qopt/Dialect/NN/Transforms/Decisions.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {

/// The decisions of `--quant-prepare` and `--xnn-partition`, gathered from
/// their remarks.
class Report {
public:
  /// Runs `passes`, and records the remarks that they emit in `context`. A
  /// later remark of a pass about a layer replaces the earlier one.
  llvm::Error record(MLIRContext &context, function_ref<llvm::Error()> passes);

  /// Records from now on, in place of what else takes the remarks of `context`.
  llvm::Error startRecording(MLIRContext &context);

  /// Says what runs a delegated layer. That is known once the model is loaded,
  /// since it depends on the processor.
  void setEngine(StringRef layer, StringRef engine) { engines[layer] = engine; }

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

  llvm::StringMap<StringRef> engines;
  std::vector<nn::Decision> decisions;
  llvm::StringMap<size_t> indexOf;
};

} // namespace mlir::qopt

#endif // QOPT_PIPELINE_REPORT_H
