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

/// `--quant-convert`, with what is not in a file. Each may be null.
std::unique_ptr<Pass> createQuantConvert(const Statistics *statistics,
                                         const Config *config);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H
