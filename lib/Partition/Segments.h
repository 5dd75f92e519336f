//===- Segments.h - Which engine runs each node of a delegate -------------===//

#ifndef QOPT_LIB_PARTITION_SEGMENTS_H
#define QOPT_LIB_PARTITION_SEGMENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qopt::xnn {

enum class Kernel : uint8_t { Xnnpack, Gemm, Mean, RequiredMean, Generated };

/// Nodes that become one step. Reshapes are in no segment.
struct Segment {
  Kernel kernel;
  SmallVector<Operation *> nodes = {};
  /// It is a GEMM, and only the next segment reads its result, row by row.
  bool hasEpilogue = false;
};

/// In an order in which they can run. Empty if XNNPACK is to run all of
/// `delegate` at once. Without `generates`, none needs machine code.
std::vector<Segment> findSegments(func::FuncOp delegate, bool generates);

/// The ops that read `value`, or a view of it.
SmallVector<Operation *> findReaders(Value value);

/// Whether `op` rounds its float input to 8 bits.
bool quantizesInput(Operation *op);

/// The longest chains of a GEMM's weights that are all safe.
int64_t findChainLength(Operation *layer);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_SEGMENTS_H
