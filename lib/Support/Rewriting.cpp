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

void qopt::inheritAttributes(Operation *heir, Operation *op) {
  for (NamedAttribute attribute : op->getDiscardableAttrs()) {
    StringRef owner = attribute.getName().strref().split('.').first;
    if (!llvm::is_contained({"nn", "plan", "quant_pattern", "xnn"}, owner) &&
        owner != op->getName().getDialectNamespace() &&
        !llvm::is_contained(heir->getName().getAttributeNames(),
                            attribute.getName()) &&
        !heir->hasAttr(attribute.getName()))
      heir->setDiscardableAttr(attribute.getName(), attribute.getValue());
  }
}
