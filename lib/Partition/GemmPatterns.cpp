//===- GemmPatterns.cpp - Linear, conv, addmm and mm ----------------------===//
//
//   static:       dequantize -> gemm(dequantized weight) -> clamp? -> quantize?
//   dynamic:      choose_qparams -> quantize -> dequantize -> gemm -> clamp?
//   weight-only:  gemm(dequantized weight) -> clamp?
//   fp32:         gemm -> clamp?
//
// One pattern takes the quantized forms, and one of lower benefit takes the
// layer in float. `WeightedOpInterface` says where an op's operands are, and
// the overloads here what else it must meet.
//
//===----------------------------------------------------------------------===//

#include "NodePatterns.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;
using namespace mlir::qopt::xnn;
using llvm::Error;
using Weights = NodeOptions::Weights;

//===----------------------------------------------------------------------===//
// What differs between the ops
//===----------------------------------------------------------------------===//

static Error checkGemmScope(Operation *, Precision) { return Error::success(); }

static Error checkGemmScope(nn::ConvOp op, Precision precision) {
  if (op.getWindows().size() == 3)
    return makeError(
        "scope=gemm takes no conv in 3 dimensions; scope=all does");
  Node node(op);
  node.precision = precision;
  if (!op.getTransposed() &&
      (precision != Precision::Dynamic || node.isPerPixel()))
    return Error::success();
  return makeError("scope=gemm takes no {0} conv; scope=all does",
                   op.getTransposed() ? "transposed" : "dynamically quantized");
}

/// Whether a float weight that is no constant can be an input.
static bool mayVary(nn::ConvOp, const NodeOptions &) { return false; }

static bool mayVary(nn::LinearOp, const NodeOptions &options) {
  return options.weights != Weights::Inside;
}

static bool mayVary(nn::AddmmOp, const NodeOptions &options) {
  return options.weights == Weights::AsTheyCome;
}

/// With two inputs, it is a matrix product like any other.
static bool mayVary(nn::MmOp, const NodeOptions &options) {
  return !options.onlyGemms;
}

/// How many of the input's last dimensions XNNPACK quantizes together.
static size_t getTokenRank(Operation *) { return 1; }

static size_t getTokenRank(nn::ConvOp op) { return op.getType().getRank() - 1; }

//===----------------------------------------------------------------------===//
// The patterns
//===----------------------------------------------------------------------===//

static Precision getPrecision(nn::WeightedOpInterface op, bool onlyGemms) {
  auto weight = op.getWeight().getDefiningOp<DequantizeOp>();
  auto input = op.getInput().getDefiningOp<DequantizeOp>();
  if (!weight || (!onlyGemms && !isConstantData(weight)))
    return Precision::Float;
  if (weight.getStorage().isFloat())
    return Precision::Half;
  if (input && input.getScale().getDefiningOp<ChooseQParamsOp>())
    return Precision::Dynamic;

  Node node = withClamp(op);
  if (onlyGemms || (input && isMeantToGiveFloats(op)) ||
      !llvm::errorToBool(takeQuantize(node)))
    return Precision::Static;
  node.precision = Precision::Static;
  return input && node.isWellFormed() && !isKeptInFloat(op) &&
                 !llvm::errorToBool(tryWithFloatResult(node).takeError())
             ? Precision::Static
             : Precision::WeightOnly;
}

/// XNNPACK chooses affine parameters for each token, over the whole of i8. That
/// may be finer than the graph's chain, but never coarser.
static Error takeDynamicChain(Node &node, size_t tokenRank) {
  auto dequantize =
      node.getDataOperands().front().getDefiningOp<DequantizeOp>();
  if (!getDynamicSource(dequantize))
    return makeError("its input is not quantized with the parameters that "
                     "choose_qparams gives for it");
  if (node.isPerPixel())
    return Error::success();
  ArrayRef<int64_t> blocks = getShape(dequantize.getScale());
  if (countElements(getSizes(blocks.take_back(tokenRank))) != 1)
    return makeError("XNNPACK cannot quantize parts of a token separately");

  auto choose = dequantize.getScale().getDefiningOp<ChooseQParamsOp>();
  Sizes tokens = getSizes(dequantize);
  tokens.pop_back_n(tokenRank);
  if (countElements(getSizes(dequantize.getScale())) != countElements(tokens))
    node.remark = "its input is quantized per token, which is finer than asked";
  else if (choose.getSymmetric() || !choose.getStorage().hasFullRange())
    node.remark =
        "its input is quantized to all of 8 bits, which is finer than asked";
  return Error::success();
}

namespace {
template <typename OpT>
struct GemmPattern : NodePattern {
  GemmPattern(unsigned benefit, MLIRContext *context, Matcher &matcher)
      : NodePattern(OpT::getOperationName(), benefit, context, matcher) {}

  /// The node in the graph's own precision, if the options allow the layer.
  llvm::Expected<Node> matchAsAsked(OpT op) const {
    Node node = withClamp(op);
    node.precision = getPrecision(op, options.onlyGemms);
    if (Error error = checkOptions(op, node.precision))
      return error;
    if (Error error = takeParameters(op, node))
      return error;
    if (node.precision != Precision::Static)
      return node;
    Error error = takeQuantize(node);
    // With `scope=gemm`, only converting may leave the `quantize` out.
    bool mayGiveFloats = !options.onlyGemms || isMeantToGiveFloats(op);
    if (error && (!mayGiveFloats || !node.isWellFormed()))
      return error;
    llvm::consumeError(std::move(error));
    return node;
  }

  Error checkOptions(OpT op, Precision precision) const {
    StringRef name = precisionNames[llvm::to_underlying(precision)];
    if (!options.precisions[llvm::to_underlying(precision)])
      return makeError("its precision is {0}; add that to the option "
                       "'precisions'",
                       name);
    if (!options.onlyGemms)
      return Error::success();
    if (precision == Precision::Half)
      return makeError("scope=gemm takes no fp16 weights; scope=all does");
    return checkGemmScope(op, precision);
  }

  Error takeParameters(OpT op, Node &node) const {
    Value weight = op.getWeight(), bias = op.getBias();
    bool isConstant = isConstantData(weight) && (!bias || isConstantData(bias));
    if (node.precision == Precision::Float && mayVary(op, options)) {
      node.weightIsInput =
          !isConstant || (isa<nn::LinearOp>(*op) &&
                          options.weights == Weights::OutsideForLinear);
      return Error::success();
    }
    if (isConstant)
      return Error::success();
    bool hasRemedy =
        isa<nn::LinearOp>(*op) && node.precision == Precision::Float;
    return makeError(
        "XNNPACK needs constants, but the {0}{1}",
        isConstantData(weight) ? "bias " + nn::describeSource(bias)
                               : "weight " + nn::describeSource(weight),
        hasRemedy ? "; force-fp32-dynamic-linear takes it as an input" : "");
  }
};

template <typename OpT>
struct MatchQuantizedGemm : GemmPattern<OpT> {
  MatchQuantizedGemm(MLIRContext *context, Matcher &matcher)
      : GemmPattern<OpT>(NodePattern::quantized, context, matcher) {}

  bool appliesTo(Operation *root) const override {
    return getPrecision(cast<OpT>(root), this->options.onlyGemms) !=
           Precision::Float;
  }

  llvm::Expected<Node> matchNode(Operation *root) const override {
    auto op = cast<OpT>(root);
    llvm::Expected<Node> node = this->matchAsAsked(op);
    if (!node)
      return node;
    if (node->precision == Precision::Dynamic)
      if (Error error = takeDynamicChain(*node, getTokenRank(op)))
        return error;
    if (!node->quantize)
      return tryWithFloatResult(*node);
    if (Error error = tryLowering(*node))
      return error;
    return node;
  }
};

/// A quantized layer computes the same in float, between the same q/dq ops.
template <typename OpT>
struct MatchFloatGemm : GemmPattern<OpT> {
  MatchFloatGemm(MLIRContext *context, Matcher &matcher)
      : GemmPattern<OpT>(NodePattern::inFloat, context, matcher) {}

  bool appliesTo(Operation *) const override { return true; }

  llvm::Expected<Node> matchNode(Operation *root) const override {
    llvm::Expected<Node> node = this->matchAsAsked(cast<OpT>(root));
    if (!node)
      return node;
    node->precision = Precision::Float;
    node->quantize = nullptr;
    return tryWithFloatResult(*node);
  }
};
} // namespace

template <typename... Ops>
static void addPatterns(RewritePatternSet &patterns, Matcher &matcher) {
  patterns.add<MatchQuantizedGemm<Ops>..., MatchFloatGemm<Ops>...>(
      patterns.getContext(), matcher);
}

void xnn::populateGemmPatterns(RewritePatternSet &patterns, Matcher &matcher) {
  addPatterns<nn::AddmmOp, nn::ConvOp, nn::LinearOp, nn::MmOp>(patterns,
                                                               matcher);
}
