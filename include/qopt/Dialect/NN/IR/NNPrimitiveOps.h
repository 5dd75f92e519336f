//===- NNPrimitiveOps.h - The ops around the layers -----------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_H
#define QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt::nn {
template <typename ConcreteType>
class Pointwise : public OpTrait::TraitBase<ConcreteType, Pointwise> {};
} // namespace mlir::qopt::nn

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h.inc"

namespace mlir::qopt::nn {

/// The elements that `nn.index` reads, or `nn.index_put` writes.
struct IndexedElements {
  IndexedElements(Value input, ValueRange indices, ArrayRef<int64_t> axes);

  Sizes sizes;
  /// The dimensions of `sizes` that come from the indices.
  size_t firstOfIndices = 0, rankOfIndices = 0;
};

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_IR_NNPRIMITIVEOPS_H
