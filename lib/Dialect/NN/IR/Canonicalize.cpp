//===- Canonicalize.cpp - Folders and canonical forms ---------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// For an op that changes nothing unless it changes the sizes.
static OpFoldResult foldIfSizesStay(Operation *op) {
  Type type = op->getResult(0).getType();
  if (op->getNumOperands() == 1 && op->getOperand(0).getType() == type &&
      hasKnownSizes(type))
    return op->getOperand(0);
  return {};
}

OpFoldResult AdaptiveAvgPoolOp::fold(FoldAdaptor) {
  return foldIfSizesStay(*this);
}
OpFoldResult CatOp::fold(FoldAdaptor) { return foldIfSizesStay(*this); }
OpFoldResult ExpandOp::fold(FoldAdaptor) { return foldIfSizesStay(*this); }
OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldIfSizesStay(*this); }
OpFoldResult SliceOp::fold(FoldAdaptor) { return foldIfSizesStay(*this); }

/// reshape(reshape(x)) -> reshape(x)
LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  auto before = op.getInput().getDefiningOp<ReshapeOp>();
  if (!before || !before->hasOneUse())
    return failure();
  rewriter.modifyOpInPlace(
      op, [&] { op.getInputMutable().assign(before.getInput()); });
  return success();
}

/// permute(permute(x)) -> permute(x), and the identity -> x
LogicalResult PermuteOp::canonicalize(PermuteOp op, PatternRewriter &rewriter) {
  if (isIdentityPermutation(op.getPermutation()) &&
      op.getInput().getType() == op.getType()) {
    rewriter.replaceOp(op, op.getInput());
    return success();
  }
  auto before = op.getInput().getDefiningOp<PermuteOp>();
  if (!before || !before->hasOneUse())
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.setPermutation(
        applyPermutation(before.getPermutation(), op.getPermutation()));
    op.getInputMutable().assign(before.getInput());
  });
  return success();
}
