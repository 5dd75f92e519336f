//===- NNTraits.td - What passes know about an op -------------------------===//
//
// Passes ask for these and never for an op's name, so an op of a plugin can have
// them too. An op with none of them is still treated safely.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNTRAITS_TD
#define QOPT_DIALECT_NN_IR_NNTRAITS_TD

include "mlir/IR/OpBase.td"

class NN_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::qopt::nn";
}

//===----------------------------------------------------------------------===//
// How the elements of the result come about
//===----------------------------------------------------------------------===//

// The op computes nothing: it only picks and arranges elements.
def NN_DataMovement : NN_Trait<"DataMovement">;

// The result has each element of the one operand once.
def NN_Relayout : NN_Trait<"Relayout">;

// Each element of the result is one of the operands', so it fits their storage.
def NN_StaysInRange : NN_Trait<"StaysInRange">;

// No element of the result is greater in magnitude than all of the operands'.
def NN_KeepsMagnitude : NN_Trait<"KeepsMagnitude">;

// The result is a sum or a difference of the operands.
def NN_Additive : NN_Trait<"Additive">;

// The op sums products along a dimension. An op with a weight needs no such
// trait.
def NN_Contraction : NN_Trait<"Contraction">;

// The result is small for every input, infinite ones too.
def NN_Saturating : NN_Trait<"Saturating">;

// The size of the result does not follow that of the input.
def NN_Normalizing : NN_Trait<"Normalizing">;

// A norm over the last dimension, with an `epsilon`, whose further operands
// scale with the result.
def NN_RowNorm : NN_Trait<"RowNorm">;

//===----------------------------------------------------------------------===//
// What rounding does to the op
//===----------------------------------------------------------------------===//

// The result may span a small sub-range of the input's, and so few of its
// steps.
def NN_KeepsSubrange : NN_Trait<"KeepsSubrange">;

// The result's range covers that of each operand, which may be a small part of
// it.
def NN_ContainsOperands : NN_Trait<"ContainsOperands">;

// The op is meant to take many elements to nearly zero.
def NN_Gating : NN_Trait<"Gating">;

// An activation function, which would magnify the error of a rounded input
// where it bends. Rounding commutes with a clamp, so that needs no such trait.
def NN_Activation : NN_Trait<"Activation">;

//===----------------------------------------------------------------------===//
// NaN and infinity
//===----------------------------------------------------------------------===//

// Infinity in an operand comes out, as that of a mask does on its way to a
// softmax.
def NN_PassesInfinity : NN_Trait<"PassesInfinity">;

// The result is not finite for some finite operands, such as zero.
def NN_Singular : NN_Trait<"Singular">;

// NaN in an operand may leave no trace in the result.
def NN_HidesNaN : NN_Trait<"HidesNaN">;

// Any kernel of the op follows IEEE 754, for NaN and infinity too.
def NN_PlainArithmetic : NN_Trait<"PlainArithmetic">;

// Kernels of the op take minima or maxima, which keep infinity and may lose
// NaN.
def NN_Comparing : NN_Trait<"Comparing">;

// Kernels of the op are right for all finite inputs, and for no others.
def NN_Rectifying : NN_Trait<"Rectifying">;

//===----------------------------------------------------------------------===//
// How the op runs
//===----------------------------------------------------------------------===//

// A kernel of the op applies a clamp that follows it. An op with a weight
// needs no such trait.
def NN_AbsorbsClamp : NN_Trait<"AbsorbsClamp">;

// One kernel of qopt's is faster than the XNNPACK nodes that it would take.
def NN_FusedOnHost : NN_Trait<"FusedOnHost">;

// The op is no layer: it is never quantized or delegated.
def NN_Primitive : NN_Trait<"Primitive">;

#endif // QOPT_DIALECT_NN_IR_NNTRAITS_TD
