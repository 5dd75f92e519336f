//===- NNOps.h - The nn dialect -------------------------------------------===//

#ifndef QOPT_DIALECT_NN_IR_NNOPS_H
#define QOPT_DIALECT_NN_IR_NNOPS_H

#include "qopt/Dialect/NN/IR/NNTraits.h"
#include "qopt/Support/NamedProperties.h"
#include "qopt/Support/Sizes.h"
#include "qopt/Support/Windows.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/Support/Error.h"

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/NN/IR/NNAttrs.h.inc"

namespace mlir::qopt::nn::detail {
int64_t countMACs(Operation *op);
} // namespace mlir::qopt::nn::detail

#include "qopt/Dialect/NN/IR/NNDialect.h.inc"
#include "qopt/Dialect/NN/IR/NNInterfaces.h.inc"

namespace mlir::qopt::nn {

/// The input positions that a pool sums for one output position, along one
/// dimension, and what it divides the sum by.
struct Span {
  int64_t begin, end, divisor;
};

/// Where an op of any dialect comes from; null if that is unknown.
OriginAttr getOrigin(Operation *op);
void setOrigin(Operation *op, OriginAttr origin);

/// `origin`, which may be null, under another name.
OriginAttr renameOrigin(OriginAttr origin, StringAttr name);

/// Whether rules apply to `op` and the report lists it: it is a layer, or
/// another op with an origin.
bool isReported(Operation *op);

/// Every kind of layer in this dialect, with the names of its attributes.
ArrayRef<std::pair<StringRef, ArrayRef<StringRef>>> getLayerKinds();

/// A layer's kind, else the function that the op comes from, else its name.
StringRef getKind(Operation *op);

/// The origin's name, else the location's, else the op's kind.
StringRef getLayerName(Operation *op);

/// A layer's operands that are not parameters, or all those of another op.
MutableArrayRef<OpOperand> getDataUses(Operation *op);

/// Says what keeps `value` from being a constant: "depends on input 1".
std::string describeSource(Value value);

/// The `nn.nan_as` of `op`, if it has one.
std::optional<float> getNaNAs(Operation *op);

/// The `nn.skips_nan` of `op`; empty if it has none.
ArrayRef<int64_t> getOperandsThatSkipNaN(Operation *op);

/// Whether `op` is a raised clamp that changes only NaN and infinity.
/// Statistics hold neither, so to them its result is the same value as its
/// input.
bool isFiniteClamp(Operation *op);
inline constexpr StringRef finiteClampName = "finite_clamp";

/// The `nn.symbols` of `module`.
SmallVector<SymbolAttr> getSymbols(ModuleOp module);

/// The symbols of the module around `op` that depend on the data.
SmallVector<unsigned> getDataSymbols(Operation *op);

/// Whether `size` has any of `symbols` in it.
bool dependsOn(Size size, ArrayRef<unsigned> symbols);

/// A dimension of an argument that is `factor * symbol + offset`.
struct SymbolSource {
  size_t input, dim;
  int64_t factor, offset;
};

std::optional<SymbolSource> findSymbolSource(FunctionType signature,
                                             unsigned symbol);

/// `size` at the examples of the symbols around `op`; 0 if it is unknown.
int64_t getExample(Operation *op, Size size);

/// Creates a constant or an `nn.size`. `size` must be known.
Value createSize(OpBuilder &builder, Location loc, Size size);

/// What a constant or an `nn.size` stands for; unknown for any other value.
Size matchSize(OpFoldResult index);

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

/// The clamp that alone reads the result of `op`, if a kernel of `op` can apply
/// it; else null.
Operation *getAbsorbedClamp(Operation *op);

/// The result of that clamp, or else the one result of `op`.
Value getClampedResult(Operation *op);

} // namespace mlir::qopt::nn

#define GET_OP_CLASSES
#include "qopt/Dialect/NN/IR/NNOps.h.inc"

#endif // QOPT_DIALECT_NN_IR_NNOPS_H
