//===- Passes.h - The passes of the quantizer -----------------------------===//

#ifndef QOPT_QUANTIZATION_PASSES_H
#define QOPT_QUANTIZATION_PASSES_H

#include "qopt/Config/Config.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {
struct Backend;
struct Statistics;
} // namespace mlir::qopt

namespace mlir::qopt::quant_pattern {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Quantization/Passes.h.inc"

// These take what is not in a file.
std::unique_ptr<Pass> createQuantConfigure(Config config, Backend backend);
std::unique_ptr<Pass> createQuantNarrowConfig(Config config);
std::unique_ptr<Pass>
createQuantLoadStatistics(std::shared_ptr<const Statistics> statistics);

/// Whether `module` has observers, which means that it is not converted yet.
bool hasObservers(ModuleOp module);

/// Whether some observer of `module` needs statistics.
bool needsCalibration(ModuleOp module);

/// The same, or statistics would even out the input of a dynamic conv.
bool usesCalibration(ModuleOp module);

/// What a prepared model is quantized by.
struct RecordedRules {
  Config config;
  /// Whether its backend asks for the guard and for repairs.
  bool guardsAccuracy;
};

llvm::Expected<RecordedRules> getRecordedRules(ModuleOp module);

/// Adds to the config of a prepared model. That takes effect when its q/dq
/// pairs are placed again.
llvm::Error addRules(ModuleOp module, ArrayRef<Rule> added);

/// Whether `--quant-guard` has marked a value of `module`.
bool hasSensitiveValues(ModuleOp module);

void eraseSummaries(ModuleOp module);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_QUANTIZATION_PASSES_H
