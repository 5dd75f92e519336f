//===- FoldBatchNorm.cpp - Fold a batch norm into the layer before it -----===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

namespace {
/// The weight and the bias of a layer with the batch norm after it folded in.
struct FoldedNorm {
  static std::optional<FoldedNorm> compute(BatchNormOp norm);

  BatchNormOp norm;
  ElementsAttr weight;
  std::vector<float> bias;
};
} // namespace

std::optional<FoldedNorm> FoldedNorm::compute(BatchNormOp norm) {
  auto layer = norm.getInput().getDefiningOp<WeightedOpInterface>();
  if (!layer || !isa<ConvOp, LinearOp>(layer) || !layer->hasOneUse() ||
      layer.getResultChannelAxis() != 1 ||
      norm.getInput().getType() != norm.getType())
    return std::nullopt;
  llvm::Expected<ChannelAffine> affine = norm.getAffineForm();
  if (llvm::errorToBool(affine.takeError()))
    return std::nullopt;
  ElementsAttr old = matchConstant(layer.getWeight());
  auto weight =
      old ? llvm::expectedToOptional(ConstantData::read(old)) : std::nullopt;
  auto bias = layer.getBias()
                  ? readFloats(layer.getBias(), getShape(layer.getBias()))
                  : std::vector<float>(affine->factors.size());
  if (!weight || !bias)
    return std::nullopt;

  auto type = cast<RankedTensorType>(old.getType());
  const float *from = weight->getValues<float>().data();
  ElementsAttr scaled = generateElements<float>(type, [&](float *to) {
    forEachRun(type.getShape(), layer.getChannelBlocks(),
               [&](int64_t channel, int64_t begin, int64_t end) {
                 std::transform(from + begin, from + end, to + begin,
                                [factor = affine->factors[channel]](float x) {
                                  return static_cast<float>(x * factor);
                                });
               });
  });
  for (auto [factor, offset, value] :
       llvm::zip(affine->factors, affine->offsets, *bias))
    value = static_cast<float>(value * factor + offset);
  return FoldedNorm{norm, scaled, std::move(*bias)};
}

LogicalResult nn::foldBatchNorms(RewriterBase &rewriter,
                                 SmallVectorImpl<Operation *> &ops) {
  SmallVector<FoldedNorm, 1> folds;
  for (Operation *op :
       llvm::make_filter_range(ops, llvm::IsaPred<BatchNormOp>)) {
    std::optional<FoldedNorm> folded =
        FoldedNorm::compute(cast<BatchNormOp>(op));
    if (!folded || !llvm::is_contained(ops, op->getOperand(0).getDefiningOp()))
      return failure();
    folds.push_back(std::move(*folded));
  }

  for (auto &[norm, weight, bias] : folds) {
    auto layer = norm.getInput().getDefiningOp<WeightedOpInterface>();
    rewriter.setInsertionPoint(layer);
    Value newWeight = deriveConstant(rewriter, layer.getWeight(), weight);
    Value newBias = createConstant(
        rewriter, layer.getLoc(),
        createElements(cast<RankedTensorType>(norm.getBias().getType()), bias));
    // A rule for the norm can then still return the layer to float.
    OriginAttr origin = getOrigin(norm);
    if (!origin || !origin.getCall()) {
      StringAttr name = rewriter.getStringAttr(getLayerName(norm));
      origin = OriginAttr::get(name.getContext(), name, name, {},
                               rewriter.getStringAttr(getKind(norm)), 0);
    }
    setOrigin(newBias.getDefiningOp(), origin);
    rewriter.modifyOpInPlace(layer, [&] {
      layer->setOperands({layer.getInput(), newWeight, newBias});
    });
    llvm::erase(ops, norm);
    rewriter.replaceOp(norm, layer->getResults());
  }
  return success();
}
