//===- Linears.cpp - The forms of a linear layer --------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Passes.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Rewriting.h"
#include "qopt/Support/Verification.h"

namespace mlir::qopt::nn {
#define GEN_PASS_DEF_NNFLATTENLINEARS
#include "qopt/Dialect/NN/Transforms/Passes.h.inc"
} // namespace mlir::qopt::nn

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// XNNPACK's limit, which other kernel libraries share or exceed.
static constexpr size_t maxKernelRank = 6;

/// The type of the result of `layer` on `input`.
static RankedTensorType getResultType(WeightedOpInterface layer, Value input) {
  Sizes sizes = getSizes(input);
  sizes.back() = getSizes(layer->getResult(0)).back();
  return withSizes(input.getType(), sizes);
}

static void setInput(RewriterBase &rewriter, WeightedOpInterface layer,
                     Value input) {
  rewriter.modifyOpInPlace(layer, [&] {
    layer.getInputMutable().set(input);
    layer->getResult(0).setType(getResultType(layer, input));
  });
}

static void absorbReshapes(RewriterBase &rewriter, WeightedOpInterface layer) {
  auto before = layer.getInput().getDefiningOp<ReshapeOp>();
  auto after = getOnlyUser<ReshapeOp>(layer->getResult(0));
  if (!before || !after)
    return;
  ArrayRef<int64_t> shape = getShape(before.getInput());
  if (shape.empty() || shape.size() > maxKernelRank ||
      shape.back() != getShape(before).back() ||
      after.getType() != getResultType(layer, before.getInput()))
    return;
  setInput(rewriter, layer, before.getInput());
  rewriter.replaceOp(after, layer->getResults());
}

static void absorbTranspose(RewriterBase &rewriter, WeightedOpInterface layer) {
  auto permute = layer.getWeight().getDefiningOp<PermuteOp>();
  if (!permute || permute.getPermutation().front() != 1 ||
      layer.getFactors() != std::pair(1.0f, 1.0f))
    return;
  rewriter.setInsertionPoint(layer);
  auto linear = LinearOp::create(
      rewriter, layer.getLoc(), layer->getResult(0).getType(), layer.getInput(),
      permute.getInput(), layer.getBias(), getOrigin(layer));
  inheritAttributes(linear, layer);
  rewriter.replaceOp(layer, linear);
  if (permute->use_empty())
    rewriter.eraseOp(permute);
}

void nn::recomposeLinears(RewriterBase &rewriter, Operation *root) {
  SmallVector<WeightedOpInterface> layers;
  root->walk([&](WeightedOpInterface layer) {
    if (layer.hasWeightByColumns())
      layers.push_back(layer);
  });
  for (WeightedOpInterface layer : layers) {
    absorbReshapes(rewriter, layer);
    absorbTranspose(rewriter, layer);
  }
}

/// Returns whether there were any.
static bool flattenDeepLinears(Operation *root) {
  bool hasChanged = false;
  IRRewriter rewriter(root->getContext());
  root->walk([&](WeightedOpInterface layer) {
    auto type = cast<RankedTensorType>(layer.getInput().getType());
    Value result = layer->getResult(0);
    auto resultType = cast<RankedTensorType>(result.getType());
    if (type.getShape().size() <= maxKernelRank || !hasKnownSizes(type) ||
        !hasKnownSizes(resultType))
      return;
    OriginAttr origin =
        renameOrigin(getOrigin(layer),
                     rewriter.getStringAttr(getLayerName(layer) + ".reshape"));
    Sizes rows = getSizes(type);
    Size width = rows.pop_back_val();
    rewriter.setInsertionPoint(layer);
    setInput(rewriter, layer,
             ReshapeOp::create(rewriter, layer.getLoc(),
                               withSizes(type, {countElements(rows), width}),
                               layer.getInput(), origin));
    rewriter.setInsertionPointAfter(layer);
    auto after =
        ReshapeOp::create(rewriter, layer.getLoc(), resultType, result, origin);
    rewriter.replaceAllUsesExcept(result, after, after);
    hasChanged = true;
  });
  return hasChanged;
}

namespace {
struct NNFlattenLinearsPass
    : nn::impl::NNFlattenLinearsBase<NNFlattenLinearsPass> {
  void runOnOperation() override {
    if (!flattenDeepLinears(getOperation()))
      markAllAnalysesPreserved();
  }
};
} // namespace
