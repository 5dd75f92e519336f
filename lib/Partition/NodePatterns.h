//===- NodePatterns.h - Patterns that find what XNNPACK can run -----------===//

#ifndef QOPT_LIB_PARTITION_NODEPATTERNS_H
#define QOPT_LIB_PARTITION_NODEPATTERNS_H

#include "qopt/Conversion/NNToXNN/Nodes.h"
#include "qopt/Dialect/QuantPattern/Analysis/MissingValues.h"

#include "llvm/ADT/MapVector.h"

#include <bitset>

namespace mlir::qopt::xnn {

/// As the option `precisions` spells them. Indexed by `Precision`.
inline constexpr std::array<StringRef, 5> precisionNames{
    "fp32", "static", "dynamic", "weight-only", "fp16"};

struct NodeOptions {
  enum class Weights : uint8_t {
    /// A layer's weight is a constant, and goes into the delegate.
    Inside,
    /// But that of a float `linear` is an input.
    OutsideForLinear,
    /// A float weight is an input if it is no constant.
    AsTheyCome,
  };

  bool onlyGemms = false;
  /// Those that GEMM-like ops are taken in.
  std::bitset<precisionNames.size()> precisions{~0ull};
  Weights weights = Weights::Inside;
};

/// What the patterns of one run share.
struct Matcher {
  NodeOptions options;
  /// Null if no op needs the host for its NaN.
  const quant_pattern::MissingValues *missing = nullptr;
  /// Why the last pattern that applied to each op has failed. If one of lower
  /// benefit then succeeds, that becomes its remark.
  llvm::MapVector<Operation *, std::string> refusals = {};
};

/// Wraps a node in an `xnn.match`. A quantized form has the greater benefit.
class NodePattern : public RewritePattern {
public:
  static constexpr unsigned inFloat = 1, quantized = 2;

  NodePattern(StringRef root, unsigned benefit, MLIRContext *context,
              Matcher &matcher)
      : RewritePattern(root, benefit, context), matcher(matcher),
        options(matcher.options) {}
  NodePattern(unsigned benefit, MLIRContext *context, Matcher &matcher)
      : RewritePattern(MatchAnyOpTypeTag(), benefit, context), matcher(matcher),
        options(matcher.options) {}

  LogicalResult matchAndRewrite(Operation *root,
                                PatternRewriter &rewriter) const final;

private:
  Matcher &matcher;

protected:
  /// Whether the graph asks for this pattern's form.
  virtual bool appliesTo(Operation *root) const = 0;
  /// The node, or why XNNPACK cannot run `root` in this form.
  virtual llvm::Expected<Node> matchNode(Operation *root) const = 0;

  const NodeOptions &options;
};

/// For linear, conv, addmm and mm.
void populateGemmPatterns(RewritePatternSet &patterns, Matcher &matcher);
/// For all other ops.
void populatePlainPatterns(RewritePatternSet &patterns, Matcher &matcher);

/// A float node of `root` and the clamp that it can absorb.
Node withClamp(Operation *root);

/// Makes `node` static, or says which of the ops around it is missing.
llvm::Error takeQuantize(Node &node);

/// Tries `node` with its clamp, and then without.
llvm::Expected<Node> tryWithFloatResult(Node node);

} // namespace mlir::qopt::xnn

#endif // QOPT_LIB_PARTITION_NODEPATTERNS_H
