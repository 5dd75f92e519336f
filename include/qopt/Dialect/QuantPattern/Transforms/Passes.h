//===- Passes.h - Quantization passes -------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H
#define QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {
struct Backend;
class Config;
struct Statistics;
} // namespace mlir::qopt

namespace mlir::qopt::quant_pattern {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"

/// `--quant-prepare`, with what is not in a file.
std::unique_ptr<Pass> createQuantPrepare(Config config, Backend backend);

/// What `--quant-convert` takes that is not in a file. Each may be null.
struct ConvertInputs {
  const Statistics *statistics = nullptr;
  const Config *config = nullptr;
  /// Sees the module as it is before its observers are bound.
  std::function<void(ModuleOp)> beforeBinding;
};

std::unique_ptr<Pass> createQuantConvert(const QuantConvertOptions &options,
                                         const ConvertInputs &inputs);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H
