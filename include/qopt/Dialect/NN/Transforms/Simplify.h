//===- Simplify.h - Folds before quantization -----------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H
#define QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::qopt::nn {

/// Whether `op` has symbols of its own within `root`, as a `gpu.module` does.
/// Its ops cannot name observers or delegates, so the passes leave them alone.
inline bool isForeignScope(Operation *op, Operation *root) {
  return op != root && op->hasTrait<OpTrait::SymbolTable>();
}

/// Erases the ops within `root` whose results are unused, in linear time.
/// Returns whether there were any.
bool eraseDeadOps(Operation *root);

/// The result of `op` on constants, which may be repeated by `nn.expand`. Null
/// if it would be large beside them, if their data is missing, or if the op is
/// none that weights and indices are computed with.
ElementsAttr evaluate(Operation *op);

/// Creates a constant that belongs to the module that owns `source`, if any.
Value deriveConstant(OpBuilder &builder, Value source, ElementsAttr value);

/// Takes each `mm` and `addmm` together with the reshapes around it, and makes
/// one with a transposed weight a `linear`.
void recomposeLinears(RewriterBase &rewriter, Operation *root);

/// If `op` multiplies by constant matrices in another way than a layer does,
/// replaces it by an `mm` for each, and returns true.
bool recomposeWeights(RewriterBase &rewriter, Operation *op);

/// The weight and the bias with which a layer applies a factor and an offset to
/// each output channel.
struct FoldedConstants {
  /// Nothing unless the layer's own are constants.
  static std::optional<FoldedConstants> compute(WeightedOpInterface layer,
                                                const ChannelAffine &affine);
  /// Gives them to the layer, which then takes the place of `last`.
  void replace(RewriterBase &rewriter, Operation *last);

  WeightedOpInterface layer;
  /// Null if all factors are 1.
  ElementsAttr weight;
  std::vector<float> bias;
  bool areFinite = true;
};

/// Folds each batch norm of `ops` into the layer before it, and takes it off
/// the list. Fails, and changes nothing, unless all can be folded. The layer
/// gets new constants, since others may share its old ones.
LogicalResult foldBatchNorms(RewriterBase &rewriter,
                             SmallVectorImpl<Operation *> &ops);

/// Gives out each name once, and then with "@1", "@2" and so on.
class UniqueNames {
public:
  std::string claim(StringRef wanted);

private:
  llvm::StringMap<unsigned> repeats;
};

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_SIMPLIFY_H
