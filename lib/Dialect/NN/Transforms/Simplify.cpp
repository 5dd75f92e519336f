//===- Simplify.cpp - Folds before quantization ---------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/NN/IR/NNPrimitiveOps.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::qopt::nn {
#define GEN_PASS_DEF_NNSIMPLIFY
#include "qopt/Dialect/NN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::nn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

bool nn::eraseDeadOps(Operation *root) {
  bool hasErased = false;
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op == root || !isOpTriviallyDead(op))
      return;
    op->erase();
    hasErased = true;
  });
  return hasErased;
}

Value nn::deriveConstant(OpBuilder &builder, Value source, ElementsAttr value) {
  Value result = createConstant(builder, source.getLoc(), value);
  if (OriginAttr owner = getOrigin(source.getDefiningOp()))
    setOrigin(result.getDefiningOp(), owner);
  return result;
}

/// Such as a pruned weight's product with its mask. A table, and a product with
/// a weight, are left for the rules to quantize.
static bool foldsAway(Operation *op) {
  return !has<Contraction>(op) &&
         !isa<EmbeddingOp, ExpandOp, WeightedOpInterface>(op) &&
         llvm::all_of(op->getOperands(), matchConstant);
}

/// Null unless `op` folds to one of its operands.
static Value foldToOperand(Operation *op) {
  SmallVector<OpFoldResult, 1> results;
  return succeeded(op->fold(results)) && results.size() == 1
             ? dyn_cast<Value>(results.front())
             : nullptr;
}

/// convert(permute(pixels)) -> permute(convert(pixels))
static void widenBeforeMoving(RewriterBase &rewriter, ConvertOp op) {
  while (op.getType().getElementType().isF32() &&
         getElementTypeOrSelf(op.getInput()).isInteger(8) &&
         getSizes(op.getInput()) == getSizes(op.getType()) &&
         op.getInput().hasOneUse() &&
         has<Relayout>(op.getInput().getDefiningOp()) &&
         op.getInput().getParentBlock() == op->getBlock()) {
    Operation *move = op.getInput().getDefiningOp();
    Value pixels = move->getOperand(0), moved = move->getResult(0);
    rewriter.moveOpBefore(op, move);
    rewriter.modifyOpInPlace(op, [&] {
      op.getInputMutable().set(pixels);
      moved.setType(op.getType());
      op.replaceAllUsesWith(moved);
      op.getResult().setType(withSizes(op.getType(), getSizes(pixels)));
      move->setOperand(0, op);
    });
  }
}

/// Returns whether anything may have changed.
static bool simplify(Operation *root) {
  // An unused op would keep a layer from having a single use.
  bool hadDeadOps = eraseDeadOps(root);
  // On a large graph each walk misses the cache, so the last is left out if it
  // can be.
  struct : RewriterBase::Listener {
    void notifyOperationErased(Operation *) override { hasChanged = true; }
    void notifyOperationModified(Operation *) override { hasChanged = true; }
    bool hasChanged = false;
  } listener;
  IRRewriter rewriter(root->getContext(), &listener);
  recomposeLinears(rewriter, root);
  root->walk([&](ConvertOp op) { widenBeforeMoving(rewriter, op); });
  root->walk([&](LayerOpInterface layer) {
    rewriter.setInsertionPoint(layer);
    if (Value same = foldToOperand(layer))
      rewriter.replaceOp(layer, same);
    else if (ElementsAttr value = foldsAway(layer) ? evaluate(layer) : nullptr)
      rewriter.replaceOp(layer,
                         deriveConstant(rewriter, layer->getOperand(0), value));
    else
      recomposeWeights(rewriter, layer);
  });
  if (!listener.hasChanged)
    return hadDeadOps;
  eraseDeadOps(root);
  return true;
}

namespace {
struct NNSimplifyPass : nn::impl::NNSimplifyBase<NNSimplifyPass> {
  void runOnOperation() override {
    if (!simplify(getOperation()))
      markAllAnalysesPreserved();
  }
};
} // namespace
