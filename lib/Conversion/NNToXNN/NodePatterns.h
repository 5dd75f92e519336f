//===- NodePatterns.h - Patterns that find nodes --------------------------===//

#ifndef QOPT_LIB_CONVERSION_NNTOXNN_NODEPATTERNS_H
#define QOPT_LIB_CONVERSION_NNTOXNN_NODEPATTERNS_H

#include "qopt/Conversion/NNToXNN/Nodes.h"

#include "mlir/IR/PatternMatch.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt::xnn {

/// Replaces a node by its xnn ops. The partitioner uses only `matchNode`.
class NodePattern : public RewritePattern {
public:
  NodePattern(StringRef root, MLIRContext *context, const NodeOptions &options)
      : RewritePattern(root, /*benefit=*/2, context), options(options) {}
  NodePattern(MLIRContext *context, const NodeOptions &options)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context),
        options(options) {}

  /// The best form in which XNNPACK can run `root`, or why there is none.
  virtual llvm::Expected<Node> matchNode(Operation *root) const = 0;

  LogicalResult matchAndRewrite(Operation *root,
                                PatternRewriter &rewriter) const final;

protected:
  NodeOptions options;
};

/// The patterns for every op: one for each GEMM-like op, and one for the rest.
class NodePatterns {
public:
  NodePatterns(MLIRContext *context, const NodeOptions &options);

  const NodePattern &getPatternFor(Operation *root);

private:
  RewritePatternSet patterns;
};

void populateGemmPatterns(RewritePatternSet &patterns,
                          const NodeOptions &options);

/// Gives `node` the clamp after its root, if that can be folded in.
void takeClamp(Node &node);

/// Makes `node` static, or says which of the ops around it is missing.
llvm::Error takeQuantize(Node &node);

/// Tries `node` with its clamp, and then without.
llvm::Expected<Node> tryWithFloatResult(Node node);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_CONVERSION_NNTOXNN_NODEPATTERNS_H
