//===- NodePatterns.cpp - Patterns that find nodes ------------------------===//

#include "NodePatterns.h"
#include "NodeLowering.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Error.h"

#include "mlir/Dialect/Quant/IR/Quant.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;

void xnn::takeClamp(Node &node) {
  if (canFoldClamp(node.root))
    node.clamp = nn::getOnlyUser<nn::ClampOpInterface>(node.root->getResult(0));
}

llvm::Error xnn::takeQuantize(Node &node) {
  if (node.root->hasAttr(
          QuantPatternDialect::KeepFloatAttrHelper::getNameStr()))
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
  llvm::Expected<Node> node = matchNode(root);
  if (!node)
    return rewriter.notifyMatchFailure(root, llvm::toString(node.takeError()));

  // Outside the node, a quantized value is a tensor of bytes.
  auto castTo = [&](Value value, Type type) -> Value {
    if (value.getType() == type)
      return value;
    return quant::StorageCastOp::create(rewriter, value.getLoc(), type, value);
  };
  SmallVector<Operation *, 3> ops = node->getOps();
  rewriter.setInsertionPoint(ops.back());
  llvm::Expected<Value> result = lowerNode(rewriter, *node, castTo);
  if (!result)
    return rewriter.notifyMatchFailure(root,
                                       llvm::toString(result.takeError()));
  Type type = node->getResult().getType();
  rewriter.replaceOp(ops.pop_back_val(), castTo(*result, type));
  for (Operation *op : llvm::reverse(ops))
    rewriter.eraseOp(op);
  return success();
}

namespace {
/// Takes any op without a weight in int8 if it can, and else in float.
struct PlainPattern : NodePattern {
  using NodePattern::NodePattern;

  llvm::Expected<Node> matchNode(Operation *root) const override {
    if (options.onlyGemms)
      return makeError("scope=gemm takes only linear, conv, addmm and mm; "
                       "scope=all takes more");
    if (!isa_and_present<nn::NNDialect>(root->getDialect()) &&
        !isa<QuantizeOp, DequantizeOp>(root))
      return makeError("qopt does not delegate {0}", nn::getKind(root));
    if (isa<nn::AttentionOp, nn::LayerNormOp, nn::RmsNormOp, nn::RotaryOp>(
            root))
      return makeError("qopt has a fused kernel for {0}", nn::getKind(root));
    if (isa<nn::EmbeddingOp, nn::ExpandOp>(root))
      return makeError("XNNPACK has no {0}", nn::getKind(root));
    Node node(root);
    takeClamp(node);
    if (Node quantized = node; isa<nn::LayerOpInterface>(root) &&
                               !llvm::errorToBool(takeQuantize(quantized))) {
      llvm::Error error = tryLowering(quantized);
      if (!error)
        return quantized;
      node.remark = llvm::toString(std::move(error));
    }
    return tryWithFloatResult(node);
  }
};
} // namespace

NodePatterns::NodePatterns(MLIRContext *context, const NodeOptions &options)
    : patterns(context) {
  populateGemmPatterns(patterns, options);
  patterns.add<PlainPattern>(context, options);
}

const NodePattern &NodePatterns::getPatternFor(Operation *root) {
  auto &all = patterns.getNativePatterns();
  auto found = llvm::find_if(all, [&](const auto &pattern) {
    return pattern->getRootKind().value_or(root->getName()) == root->getName();
  });
  return static_cast<const NodePattern &>(**found);
}
