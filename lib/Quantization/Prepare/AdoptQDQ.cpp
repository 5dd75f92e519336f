//===- AdoptQDQ.cpp - The --quant-adopt-qdq pass --------------------------===//

#include "Rules.h"

#include "qopt/Dialect/NN/Transforms/Decisions.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Dialect/QuantPattern/Transforms/MoveQDQ.h"
#include "qopt/Quantization/Passes.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

namespace mlir::qopt::quant_pattern {
#define GEN_PASS_DEF_QUANTADOPTQDQ
#include "qopt/Quantization/Passes.h.inc"
} // namespace mlir::qopt::quant_pattern

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static bool isDequantized(Value value) {
  return value.getDefiningOp<DequantizeOp>() != nullptr;
}

static bool isQuantized(Operation *op) {
  if (auto layer = dyn_cast<nn::WeightedOpInterface>(op))
    return isDequantized(layer.getWeight());
  if (auto embedding = dyn_cast<nn::EmbeddingOp>(op))
    return isDequantized(embedding.getTable());
  if (op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  if (auto clamp = nn::getOnlyUser<nn::ClampOpInterface>(result))
    result = clamp->getResult(0);
  return nn::getOnlyUser<QuantizeOp>(result) &&
         llvm::all_of(nn::getDataUses(op),
                      [](OpOperand &use) { return isDequantized(use.get()); });
}

/// Kernels for 4-bit groups hold their scales in bfloat16, and with any others
/// the layer would run in float. Returns whether a scale has changed.
static bool roundGroupScales(nn::WeightedOpInterface layer) {
  auto input = layer.getInput().getDefiningOp<DequantizeOp>();
  auto weight = layer.getWeight().getDefiningOp<DequantizeOp>();
  if (!input || !getDynamicSource(input) || !weight ||
      !matchConstant(weight.getInput()) || !weight.getStorage().fitsFourBits())
    return false;
  Value scale = weight.getScale();
  auto scales = readFloats(scale, getShape(scale));
  if (!scales || static_cast<int64_t>(scales->size()) <=
                     llvm::product_of(layer.getChannelBlocks()))
    return false;
  std::vector<float> rounded = *scales;
  for (float &value : rounded) {
    APFloat number(value);
    bool isInexact = false;
    number.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &isInexact);
    value = number.convertToFloat();
  }
  if (rounded == *scales)
    return false;

  // Other users of the weight keep their scales.
  OpBuilder builder(layer);
  Value nearest = createConstant(
      builder, scale.getLoc(),
      createElements(cast<RankedTensorType>(scale.getType()), rounded));
  auto copy = cast<DequantizeOp>(builder.clone(*weight));
  copy.getScaleMutable().set(nearest);
  layer.getWeightMutable().set(copy);
  return true;
}

/// Only code generation would notice otherwise.
static LogicalResult checkHasData(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (!isa<QuantizeOp, DequantizeOp>(op))
      return WalkResult::advance();
    for (Value operand : op->getOperands())
      if (ElementsAttr attr = matchConstant(operand))
        if (llvm::Error error = ConstantData::read(attr).takeError())
          return emitError(operand.getLoc(), llvm::toString(std::move(error)));
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult adopt(ModuleOp module, const Config &config) {
  if (const Rule &last = config.getRules().back();
      last.level != Rule::Level::Global)
    return emitError(module.getLoc())
           << last.place << "the model is already quantized, so the rule '"
           << last.str() << "' cannot apply; give it the float model";
  if (failed(checkHasData(module)))
    return failure();
  module.walk([](nn::LayerOpInterface op) {
    IRRewriter rewriter(op);
    if (Value moved = moveBeforeDequantize(rewriter, op))
      rewriter.replaceOp(op, moved);
  });
  bringQDQToLayers(module);

  module.walk([](Operation *op) {
    if (!nn::isReported(op))
      return;
    Operation *before = isa<nn::ClampOpInterface>(op)
                            ? op->getOperand(0).getDefiningOp()
                            : nullptr;
    nn::Quantization decision{"imported", true, ""};
    auto layer = dyn_cast<nn::WeightedOpInterface>(op);
    if (layer && roundGroupScales(layer))
      decision.reason = "the scales of its groups are rounded to bfloat16";
    else if (!isQuantized(op) &&
             !(before && before->hasOneUse() && isQuantized(before)))
      decision = {"imported", false, "the quantized model has it in float"};
    nn::explain(op, decision);
  });
  nn::eraseDeadOps(module);
  return success();
}

namespace {
struct QuantAdoptQDQPass
    : quant_pattern::impl::QuantAdoptQDQBase<QuantAdoptQDQPass> {
  void runOnOperation() override {
    if (!hasQDQ(getOperation()))
      return markAllAnalysesPreserved();
    auto &rules = getAnalysis<Rules>();
    if (failed(rules.update()) || failed(adopt(getOperation(), rules.config)))
      return signalPassFailure();
    rules.erase();
  }
};
} // namespace
