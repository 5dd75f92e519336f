//===- Tables.h - Look up rows of a quantized table -----------------------===//

#ifndef QOPT_LIB_CONVERSION_QUANTPATTERNTOLINALG_TABLES_H
#define QOPT_LIB_CONVERSION_QUANTPATTERNTOLINALG_TABLES_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::quant_pattern {

/// If the table of `op` is a `dequantize` of constants, replaces `op` by a
/// kernel that dequantizes only the rows it looks up. The table is stored as
/// XNNPACK reads a weight, so a linear layer that is tied to it shares it.
void lowerQuantizedLookUp(nn::EmbeddingOp op);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_CONVERSION_QUANTPATTERNTOLINALG_TABLES_H
