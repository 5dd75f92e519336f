//===- Pipelines.h - The order of the passes ------------------------------===//

#ifndef QOPT_PIPELINE_PIPELINES_H
#define QOPT_PIPELINE_PIPELINES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// `--quant-prepare`. `configure` is a `--quant-configure` pass.
void buildPreparePipeline(OpPassManager &pm, std::unique_ptr<Pass> configure,
                          bool forTraining = false);

/// Places the q/dq pairs of a prepared model anew, with no new calibration.
/// With `spare`, a recipe rounds only where that pays.
void buildPlaceAgainPipeline(OpPassManager &pm, bool spare);

struct ConvertOptions {
  bool guard = true, refine = true;
};

/// `--quant-convert` is these two, one after the other. Between them, the model
/// is final but for its rounding. `loadStatistics` is a
/// `--quant-load-statistics` pass, and `narrow` a `--quant-narrow-config` pass
/// or null.
void buildRefinePipeline(OpPassManager &pm, ConvertOptions options,
                         std::unique_ptr<Pass> loadStatistics,
                         std::unique_ptr<Pass> narrow);
void buildBindPipeline(OpPassManager &pm, ConvertOptions options);

struct PartitionOptions {
  /// Reads them as a command line gives them.
  static llvm::Expected<PartitionOptions> parse(StringRef text);
  /// Those that are not the default, as `parse` reads them.
  std::string str() const;
  /// Fails, with the choices, for a scope or a precision that does not exist.
  llvm::Error check() const;

  std::string scope = "all";
  SmallVector<std::string> precisions;
  bool perOp = false, forceFp32DynamicLinear = false;
};

/// `--xnn-partition`.
void buildPartitionPipeline(OpPassManager &pm, const PartitionOptions &options);

/// Undoes that, and leaves a record for `--qopt-partition-again`.
void buildInlineDelegatesPipeline(OpPassManager &pm);

/// `--quant-annotate`.
void buildAnnotatePipeline(OpPassManager &pm, bool skipAdvancedRequant,
                           bool removeQDQ);

/// `--quant-instrument`.
void buildInstrumentPipeline(OpPassManager &pm, bool observe);

/// `--convert-nn-to-xnn`.
void buildConvertToXNNPipeline(OpPassManager &pm);

/// Brings the delegates into the form that XNNPACK runs, and guards them.
void buildLowerDelegatesPipeline(OpPassManager &pm);

/// From a model with bound observers to the input of code generation.
void buildLowerToPlanPipeline(OpPassManager &pm);

/// From a model with bound observers to its reference computation in linalg.
void buildReferencePipeline(OpPassManager &pm);

/// The same in upstream's dialects alone, with all else left as it is.
void buildLowerToUpstreamPipeline(OpPassManager &pm);

enum class IntegerDialect : uint8_t { Linalg, Tosa };
/// What is left of the scales and zero points of the integers.
enum class Encodings : uint8_t { None, Attributes, Types };

/// The same, with what is quantized computed in integers.
void buildLowerToIntegersPipeline(OpPassManager &pm, IntegerDialect dialect,
                                  Encodings encodings);

/// From a prepared model to a partitioned float model, which gathers statistics
/// if `observe` is set.
void buildFloatPipeline(OpPassManager &pm, bool observe);

/// Gives each pipeline its flag.
void registerPipelines();

} // namespace mlir::qopt

#endif // QOPT_PIPELINE_PIPELINES_H
