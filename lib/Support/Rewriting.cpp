//===- Rewriting.cpp - Apply patterns in a given order --------------------===//

#include "qopt/Support/Rewriting.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

void qopt::applyPatternsInOrder(ArrayRef<Operation *> ops,
                                const FrozenRewritePatternSet &patterns) {
  // The driver takes its list from the back. Without a limit on its rewrites it
  // cannot fail.
  (void)applyOpPatternsGreedily(
      llvm::to_vector(llvm::reverse(ops)), patterns,
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingOps)
          .enableFolding(false)
          .enableConstantCSE(false));
}
