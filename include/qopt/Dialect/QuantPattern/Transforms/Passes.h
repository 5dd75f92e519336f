//===- Passes.h - Quantization passes -------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H
#define QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {
struct Statistics;
} // namespace mlir::qopt

namespace mlir::qopt::quant_pattern {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qopt/Dialect/QuantPattern/Transforms/Passes.h.inc"

/// `--quant-convert`, with statistics that are not in a file.
std::unique_ptr<Pass> createQuantConvert(Statistics statistics);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_PASSES_H
