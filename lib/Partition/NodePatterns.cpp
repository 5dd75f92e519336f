//===- NodePatterns.cpp - Patterns that find what XNNPACK can run ---------===//

#include "NodePatterns.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Error.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

Node xnn::withClamp(Operation *root) {
  Node node(root);
  node.clamp = nn::getAbsorbedClamp(root);
  return node;
}

llvm::Error xnn::takeQuantize(Node &node) {
  if (isKeptInFloat(node.root))
    return makeError("it is to stay in float");
  for (Value operand : node.getDataOperands())
    if (!operand.getDefiningOp<DequantizeOp>())
      return makeError("its input is not quantized");
  auto quantize = nn::getOnlyUser<QuantizeOp>(node.getResult());
  if (!quantize || quantize.getInput() != node.getResult())
    return makeError("its result is used in float");
  node.quantize = quantize;
  node.precision = Precision::Static;
  return llvm::Error::success();
}

llvm::Expected<Node> xnn::tryWithFloatResult(Node node) {
  if (node.clamp && !llvm::errorToBool(tryLowering(node)))
    return node;
  node.clamp = nullptr;
  if (llvm::Error error = tryLowering(node))
    return error;
  return node;
}

LogicalResult NodePattern::matchAndRewrite(Operation *root,
                                           PatternRewriter &rewriter) const {
  if (isa<MatchOp>(root->getParentOp()) || !appliesTo(root))
    return failure();
  auto needsHost = [&](Operation *op) {
    return matcher.missing && matcher.missing->needsHost(op);
  };
  llvm::Expected<Node> node =
      needsHost(root)
          ? makeError("XNNPACK would lose NaN, which the model handles")
          : matchNode(root);
  if (!node)
    return rewriter.notifyMatchFailure(
        root, matcher.refusals[root] = llvm::toString(node.takeError()));

  if (!node->quantize && needsHost(node->clamp))
    node->clamp = nullptr;
  if (auto *earlier = matcher.refusals.find(root);
      earlier != matcher.refusals.end())
    node->remark = earlier->second;
  createGroup<MatchOp, xnn::YieldOp>(
      rewriter, node->getOps(), node->precision, node->weightIsInput,
      node->remark.empty() ? nullptr : rewriter.getStringAttr(node->remark));
  return success();
}

static bool isGemm(Operation *op) {
  return isa<nn::WeightedOpInterface>(op) &&
         isa<nn::NNDialect>(op->getDialect());
}

static llvm::Error checkHasNode(Operation *op, const NodeOptions &options) {
  if (options.onlyGemms)
    return makeError("scope=gemm takes only linear, conv, addmm and mm; "
                     "scope=all takes more");
  if (nn::has<nn::Primitive>(op) ||
      (!isa_and_present<nn::NNDialect>(op->getDialect()) &&
       !isa<QuantizeOp, DequantizeOp>(op)))
    return makeError("qopt does not delegate {0}", nn::getKind(op));
  if (nn::has<nn::FusedOnHost>(op))
    return makeError("qopt has a fused kernel for {0}", nn::getKind(op));
  if (isa<nn::EmbeddingOp, nn::ExpandOp>(op))
    return makeError("XNNPACK has no {0}", nn::getKind(op));
  return llvm::Error::success();
}

namespace {
/// dequantize -> op -> clamp? -> quantize
struct MatchStaticOp : NodePattern {
  MatchStaticOp(MLIRContext *context, Matcher &matcher)
      : NodePattern(quantized, context, matcher) {}

  bool appliesTo(Operation *root) const override {
    if (!isa<nn::LayerOpInterface>(root) || isGemm(root) ||
        llvm::errorToBool(checkHasNode(root, options)))
      return false;
    Node node = withClamp(root);
    return !llvm::errorToBool(takeQuantize(node));
  }

  llvm::Expected<Node> matchNode(Operation *root) const override {
    Node node = withClamp(root);
    llvm::cantFail(takeQuantize(node));
    if (llvm::Error error = tryLowering(node))
      return error;
    return node;
  }
};

/// op -> clamp?, or a `quantize` or a `dequantize` alone
struct MatchFloatOp : NodePattern {
  MatchFloatOp(MLIRContext *context, Matcher &matcher)
      : NodePattern(inFloat, context, matcher) {}

  bool appliesTo(Operation *root) const override { return !isGemm(root); }

  llvm::Expected<Node> matchNode(Operation *root) const override {
    if (llvm::Error error = checkHasNode(root, options))
      return error;
    return tryWithFloatResult(withClamp(root));
  }
};
} // namespace

void xnn::populatePlainPatterns(RewritePatternSet &patterns, Matcher &matcher) {
  patterns.add<MatchFloatOp, MatchStaticOp>(patterns.getContext(), matcher);
}
