//===- Quantize.h - All stages, for qopt-compile --------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_QUANTIZE_H
#define QOPT_TOOLS_QOPT_RUN_QUANTIZE_H

#include "qopt/Driver/Graph.h"

namespace mlir::qopt {

struct QuantizeOptions {
  /// A recipe or a config file; empty for a model that is prepared already.
  std::string recipe;
  std::string backend;
  /// The inputs of one batch after the other.
  std::vector<std::string> calibration;
  ConvertOptions convert;
  std::optional<double> minDecibels;
  /// Where to write the config with its repair; empty for nowhere.
  std::string configPath;
};

/// Prepares, calibrates, converts, measures, repairs and partitions `module`.
/// Prints the report.
llvm::Expected<std::unique_ptr<Graph>> quantize(OwningOpRef<ModuleOp> module,
                                                const QuantizeOptions &options);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_QUANTIZE_H
