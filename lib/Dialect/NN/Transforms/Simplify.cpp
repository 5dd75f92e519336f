//===- Simplify.cpp - Folds before quantization ---------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/Iterators.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

void nn::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

/// Creates a constant that belongs to the module that owns `source`, if any.
static Value deriveConstant(OpBuilder &builder, Value source,
                            ElementsAttr value) {
  Value result = createConstant(builder, source.getLoc(), value);
  if (OriginAttr owner = getOrigin(source.getDefiningOp()))
    setOrigin(result.getDefiningOp(), owner);
  return result;
}

/// Such as a pruned weight's product with its mask.
static ElementsAttr
evaluateElementwise(Operation *op, function_ref<float(float, float)> compute) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!llvm::is_contained(op->getOperandTypes(), type))
    return nullptr;
  auto lhs = readFloats(op->getOperands().front(), type.getShape());
  auto rhs = readFloats(op->getOperands().back(), type.getShape());
  if (!lhs || !rhs)
    return nullptr;
  for (auto [x, y] : llvm::zip(*lhs, *rhs))
    x = compute(x, y);
  return createElements(type, *lhs);
}

ElementsAttr nn::evaluate(Operation *op) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (!llvm::all_of(op->getOperands(), matchConstant) ||
      ShapedType::isDynamicShape(shape))
    return nullptr;
  auto orNull = [](llvm::Expected<ElementsAttr> value) {
    return llvm::expectedToOptional(std::move(value)).value_or(nullptr);
  };
  return TypeSwitch<Operation *, ElementsAttr>(op)
      .Case([&](ReshapeOp op) {
        return orNull(reshapeElements(matchConstant(op.getInput()), shape));
      })
      .Case([&](PermuteOp op) {
        return orNull(
            permuteElements(matchConstant(op.getInput()), op.getPermutation()));
      })
      .Case([&](SliceOp op) {
        return orNull(sliceElements(matchConstant(op.getInput()),
                                    op.getOffsets(), shape, op.getStrides()));
      })
      .Case([](AddOp op) { return evaluateElementwise(op, std::plus<>()); })
      .Case([](SubOp op) { return evaluateElementwise(op, std::minus<>()); })
      .Case(
          [](MulOp op) { return evaluateElementwise(op, std::multiplies<>()); })
      .Case([](DivOp op) { return evaluateElementwise(op, std::divides<>()); })
      .Case([](NegOp op) {
        return evaluateElementwise(op, [](float x, float) { return -x; });
      })
      .Case([](ClampOpInterface op) {
        return evaluateElementwise(
            op, [bounds = op.getBounds(), nan = getNaNAs(op)](float x, float) {
              return std::clamp(std::isnan(x) ? nan.value_or(x) : x,
                                bounds.first, bounds.second);
            });
      })
      .Default(ElementsAttr());
}

static bool changesNothing(Operation *op) {
  return isa<AdaptiveAvgPoolOp, CatOp, ExpandOp, ReshapeOp, SliceOp>(op) &&
         op->getNumOperands() == 1 &&
         op->getOperand(0).getType() == op->getResult(0).getType() &&
         hasKnownSizes(op->getResult(0).getType());
}

void nn::simplify(Operation *root) {
  // An unused op would keep a layer from having a single use.
  eraseDeadOps(root);
  // On a large graph each walk misses the cache, so the last is left out if it
  // can be.
  struct : RewriterBase::Listener {
    void notifyOperationErased(Operation *) override { hasErased = true; }
    bool hasErased = false;
  } listener;
  IRRewriter rewriter(root->getContext(), &listener);
  recomposeLinears(rewriter, root);
  SmallVector<AttentionOp> attentions;
  root->walk([&](LayerOpInterface layer) {
    rewriter.setInsertionPoint(layer);
    if (auto attention = dyn_cast<AttentionOp>(*layer))
      return attentions.push_back(attention);
    if (changesNothing(layer))
      rewriter.replaceOp(layer, layer->getOperands());
    else if (ElementsAttr value = evaluate(layer))
      rewriter.replaceOp(layer,
                         deriveConstant(rewriter, layer->getOperand(0), value));
    else
      recomposeTransformerOp(rewriter, layer);
  });
  for (AttentionOp attention : attentions)
    absorbDataMovement(rewriter, attention);
  if (listener.hasErased || !attentions.empty())
    eraseDeadOps(root);
}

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

std::string UniqueNames::claim(StringRef wanted) {
  std::string name = wanted.str();
  while (!repeats.try_emplace(name).second)
    name = (wanted + "@" + Twine(++repeats[wanted])).str();
  return name;
}

void nn::nameLayers(Operation *root) {
  MLIRContext *context = root->getContext();
  UniqueNames names;
  root->walk([&](Operation *op) {
    if (!isReported(op))
      return;
    StringRef wanted = getLayerName(op);
    std::string name = names.claim(wanted);
    if (OriginAttr old = getOrigin(op); !old || name != wanted)
      setOrigin(op, renameOrigin(old, StringAttr::get(context, name)));
  });
}
