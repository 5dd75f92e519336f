//===- MoveQDQ.h - Move q/dq ops across data movement ---------------------===//
//
// Rounding commutes with moving elements. Layers are matched by the q/dq ops
// right next to them, and a graph from elsewhere may have a reshape in between.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_MOVEQDQ_H
#define QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_MOVEQDQ_H

#include "mlir/IR/Builders.h"

namespace mlir::qopt::quant_pattern {

/// For a permute or a reshape of a dequantized constant, creates the same value
/// as a `dequantize` of moved constants. Null for any other op, and if the new
/// shape does not keep the blocks apart.
Value moveBeforeDequantize(OpBuilder &builder, Operation *op);

/// Repeats the q/dq ops next to each layer within `root` that only permutes and
/// reshapes separate from them. That changes no result.
void bringQDQToLayers(Operation *root);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_DIALECT_QUANTPATTERN_TRANSFORMS_MOVEQDQ_H
