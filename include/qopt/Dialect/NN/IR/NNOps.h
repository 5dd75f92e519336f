//===- NNOps.h - The nn dialect -------------------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNOPS_H
#define QOPT_DIALECT_NN_IR_NNOPS_H

#include "qopt/Support/Windows.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/Support/Error.h"

#include "qopt/Dialect/NN/IR/NNDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/NN/IR/NNAttrs.h.inc"

#include "qopt/Dialect/NN/IR/NNInterfaces.h.inc"

namespace mlir::qopt::nn {

/// The op computes nothing: each element of its result is one of its operand's.
template <typename ConcreteType>
class DataMovement : public OpTrait::TraitBase<ConcreteType, DataMovement> {};

/// The input positions that a pool sums for one output position, along one
/// dimension, and what it divides the sum by.
struct Span {
  int64_t begin, end, divisor;
};

/// A factor and an offset for each channel.
struct ChannelAffine {
  std::vector<double> factors, offsets;
};

/// The op that is the only use of `value`, if there is one and it is an `OpT`
/// in the same block.
template <typename OpT>
OpT getOnlyUser(Value value) {
  if (!value.hasOneUse() ||
      value.user_begin()->getBlock() != value.getParentBlock())
    return nullptr;
  return dyn_cast<OpT>(*value.user_begin());
}

} // namespace mlir::qopt::nn

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNOps.h.inc"

#endif // QOPT_DIALECT_NN_IR_NNOPS_H
