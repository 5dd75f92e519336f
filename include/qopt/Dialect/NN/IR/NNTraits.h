//===- NNTraits.h - What passes know about an op --------------------------===//
//
// NNTraits.td says what each of them means.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNTRAITS_H
#define QOPT_DIALECT_NN_IR_NNTRAITS_H

#include "mlir/IR/OpDefinition.h"

namespace mlir::qopt::nn {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class's name.
#define QOPT_DEFINE_TRAIT(Name)                                                \
  template <typename ConcreteType>                                             \
  class Name : public OpTrait::TraitBase<ConcreteType, Name> {}
// NOLINTEND(bugprone-macro-parentheses)

QOPT_DEFINE_TRAIT(AbsorbsClamp);
QOPT_DEFINE_TRAIT(Activation);
QOPT_DEFINE_TRAIT(Additive);
QOPT_DEFINE_TRAIT(Comparing);
QOPT_DEFINE_TRAIT(ContainsOperands);
QOPT_DEFINE_TRAIT(Contraction);
QOPT_DEFINE_TRAIT(DataMovement);
QOPT_DEFINE_TRAIT(FusedOnHost);
QOPT_DEFINE_TRAIT(Gating);
QOPT_DEFINE_TRAIT(HidesNaN);
QOPT_DEFINE_TRAIT(InfersSizes);
QOPT_DEFINE_TRAIT(KeepsMagnitude);
QOPT_DEFINE_TRAIT(KeepsSubrange);
QOPT_DEFINE_TRAIT(Normalizing);
QOPT_DEFINE_TRAIT(PassesInfinity);
QOPT_DEFINE_TRAIT(PlainArithmetic);
QOPT_DEFINE_TRAIT(Primitive);
QOPT_DEFINE_TRAIT(Rectifying);
QOPT_DEFINE_TRAIT(Relayout);
QOPT_DEFINE_TRAIT(RowNorm);
QOPT_DEFINE_TRAIT(Saturating);
QOPT_DEFINE_TRAIT(Singular);
QOPT_DEFINE_TRAIT(StaysInRange);

#undef QOPT_DEFINE_TRAIT

/// Whether `op`, which may be null, has any of the traits.
template <template <typename> class... Traits>
bool has(Operation *op) {
  return op && (op->hasTrait<Traits>() || ...);
}

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_IR_NNTRAITS_H
