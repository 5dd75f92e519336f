//===- Fuse.cpp - Fuse elementwise ops ------------------------------------===//

#include "Stages.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::qopt;

/// A consumer that reads an element more than once, as a convolution does,
/// would compute it each time.
static bool isWorthFusing(OpOperand *use) {
  auto consumer = dyn_cast<linalg::LinalgOp>(use->getOwner());
  return consumer && use->get().hasOneUse() &&
         consumer.getMatchingIndexingMap(use).isPermutation();
}

LogicalResult plan::fuseElementwiseOps(func::FuncOp host) {
  MLIRContext *context = host.getContext();
  RewritePatternSet patterns(context);
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  linalg::populateElementwiseOpsFusionPatterns(patterns, isWorthFusing);
  linalg::populateDecomposePadPatterns(patterns);
  // These take dynamic dimensions that stand in the same place to be equal.
  if (nn::getSymbols(host->getParentOfType<ModuleOp>()).empty()) {
    tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
    tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
  }
  if (failed(applyPatternsGreedily(
          host, std::move(patterns),
          GreedyRewriteConfig().setUseTopDownTraversal())))
    return emitError(host.getLoc(), "fusing the host's ops did not converge");
  return success();
}
