//===- FoldBatchNorm.cpp - Fold a batch norm into the layer before it -----===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// Returns whether all products are finite.
static bool multiply(const float *from, int64_t count, double factor,
                     float *to) {
  bool areFinite = true;
  for (int64_t i = 0; i < count; ++i) {
    to[i] = static_cast<float>(from[i] * factor);
    areFinite &= std::isfinite(to[i]);
  }
  return areFinite;
}

std::optional<FoldedConstants>
FoldedConstants::compute(WeightedOpInterface layer,
                         const ChannelAffine &affine) {
  ElementsAttr old = matchConstant(layer.getWeight());
  auto weight =
      old ? llvm::expectedToOptional(ConstantData::read(old)) : std::nullopt;
  auto channels = static_cast<int64_t>(affine.factors.size());
  if (!weight || !isa<AddmmOp, ConvOp, LinearOp>(layer) ||
      layer.getFactors().second != 1 ||
      (layer.getBias() && getShape(layer.getBias()).size() != 1))
    return std::nullopt;
  auto bias = layer.getBias() ? readFloats(layer.getBias(), channels)
                              : std::vector<float>(channels);
  if (!bias)
    return std::nullopt;

  FoldedConstants folded{layer, nullptr, std::move(*bias)};
  for (auto [factor, offset, value] :
       llvm::zip(affine.factors, affine.offsets, folded.bias)) {
    value = static_cast<float>(value * factor + offset);
    folded.areFinite &= std::isfinite(value);
  }
  if (llvm::all_of(affine.factors, [](double x) { return x == 1; }))
    return folded;
  auto type = cast<RankedTensorType>(old.getType());
  const float *from = weight->getValues<float>().data();
  folded.weight = generateElements<float>(type, [&](float *to) {
    forEachRun(type.getShape(), layer.getChannelBlocks(),
               [&](int64_t channel, int64_t begin, int64_t end) {
                 folded.areFinite &=
                     multiply(from + begin, end - begin,
                              affine.factors[channel], to + begin);
               });
  });
  return folded;
}

void FoldedConstants::replace(RewriterBase &rewriter, Operation *last) {
  rewriter.setInsertionPoint(layer);
  Value newWeight = weight ? deriveConstant(rewriter, layer.getWeight(), weight)
                           : layer.getWeight();
  auto type = RankedTensorType::get(static_cast<int64_t>(bias.size()),
                                    rewriter.getF32Type());
  Value newBias =
      createConstant(rewriter, layer.getLoc(), createElements(type, bias));
  // A rule for the folded op can then still return the layer to float.
  OriginAttr origin = getOrigin(last);
  if (!origin || !origin.getCall()) {
    StringAttr name = rewriter.getStringAttr(getLayerName(last));
    origin = OriginAttr::get(name.getContext(), name, name, {},
                             rewriter.getStringAttr(getKind(last)), 0);
  }
  setOrigin(newBias.getDefiningOp(), origin);
  rewriter.modifyOpInPlace(layer, [&] {
    if (isa<AddmmOp>(layer))
      layer->setOperands({newBias, layer.getInput(), newWeight});
    else
      layer->setOperands({layer.getInput(), newWeight, newBias});
  });
  rewriter.replaceOp(last, layer->getResults());
}

static std::optional<FoldedConstants> computeFold(BatchNormOp norm) {
  auto layer = norm.getInput().getDefiningOp<WeightedOpInterface>();
  if (!layer || !layer->hasOneUse() || layer.getResultChannelAxis() != 1 ||
      norm.getInput().getType() != norm.getType())
    return std::nullopt;
  auto affine = llvm::expectedToOptional(norm.getAffineForm());
  return affine ? FoldedConstants::compute(layer, *affine) : std::nullopt;
}

LogicalResult nn::foldBatchNorms(RewriterBase &rewriter,
                                 SmallVectorImpl<Operation *> &ops) {
  SmallVector<std::pair<Operation *, FoldedConstants>, 1> folds;
  for (Operation *op :
       llvm::make_filter_range(ops, llvm::IsaPred<BatchNormOp>)) {
    std::optional<FoldedConstants> folded = computeFold(cast<BatchNormOp>(op));
    if (!folded || !llvm::is_contained(ops, op->getOperand(0).getDefiningOp()))
      return failure();
    folds.emplace_back(op, std::move(*folded));
  }
  for (auto &[norm, folded] : folds) {
    llvm::erase(ops, norm);
    folded.replace(rewriter, norm);
  }
  return success();
}
