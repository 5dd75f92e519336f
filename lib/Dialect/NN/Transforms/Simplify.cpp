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

static void replaceByConstant(RewriterBase &rewriter, Operation *op,
                              llvm::Expected<ElementsAttr> value) {
  if (!llvm::errorToBool(value.takeError()))
    rewriter.replaceOp(op, deriveConstant(rewriter, op->getOperand(0), *value));
}

static void foldIdentity(RewriterBase &rewriter, Operation *op) {
  if (op->getNumOperands() == 1 &&
      op->getOperand(0).getType() == op->getResult(0).getType() &&
      ShapedType::isStaticShape(getShape(op->getResult(0))))
    rewriter.replaceOp(op, op->getOperands());
}

static void fold(RewriterBase &rewriter, ReshapeOp op) {
  if (ElementsAttr input = matchConstant(op.getInput()))
    return replaceByConstant(rewriter, op,
                             reshapeElements(input, op.getType().getShape()));
  foldIdentity(rewriter, op);
}

static void fold(RewriterBase &rewriter, PermuteOp op) {
  ElementsAttr input = matchConstant(op.getInput());
  if (input && op.getType().hasStaticShape())
    replaceByConstant(rewriter, op,
                      permuteElements(input, op.getPermutation()));
}

/// The elements of a float constant, repeated until they have `shape`.
static std::optional<std::vector<float>> readFloats(Value value,
                                                    ArrayRef<int64_t> shape) {
  ElementsAttr attr = matchConstant(value);
  if (!attr)
    return std::nullopt;
  llvm::Expected<ConstantData> data = ConstantData::read(attr);
  if (llvm::errorToBool(data.takeError()))
    return std::nullopt;
  if (getShape(value) == shape)
    return data->getValues<float>().vec();
  std::vector<float> values(llvm::product_of(shape));
  llvm::copy(
      broadcastBytes(data->getBytes(), sizeof(float), getShape(value), shape),
      reinterpret_cast<char *>(values.data()));
  return values;
}

/// Folds an elementwise op on float constants, such as a pruned weight's
/// product with its mask.
static void foldElementwise(RewriterBase &rewriter, Operation *op,
                            function_ref<float(float, float)> compute) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!type.getElementType().isF32() ||
      !llvm::all_of(op->getOperands(), matchConstant) ||
      !llvm::is_contained(op->getOperandTypes(), type))
    return;
  auto lhs = readFloats(op->getOperands().front(), type.getShape());
  auto rhs = readFloats(op->getOperands().back(), type.getShape());
  if (!lhs || !rhs)
    return;
  for (auto [x, y] : llvm::zip(*lhs, *rhs))
    x = compute(x, y);
  replaceByConstant(rewriter, op, createElements(type, *lhs));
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
  root->walk([&](LayerOpInterface layer) {
    rewriter.setInsertionPoint(layer);
    TypeSwitch<Operation *>(layer)
        .Case<PermuteOp, ReshapeOp>([&](auto op) { fold(rewriter, op); })
        .Case<AdaptiveAvgPoolOp, CatOp, SliceOp>(
            [&](auto op) { foldIdentity(rewriter, op); })
        .Case([&](AddOp op) { foldElementwise(rewriter, op, std::plus<>()); })
        .Case([&](SubOp op) { foldElementwise(rewriter, op, std::minus<>()); })
        .Case([&](MulOp op) {
          foldElementwise(rewriter, op, std::multiplies<>());
        })
        .Case(
            [&](DivOp op) { foldElementwise(rewriter, op, std::divides<>()); })
        .Case([&](ClampOpInterface op) {
          foldElementwise(rewriter, op,
                          [bounds = op.getBounds()](float x, float) {
                            return std::clamp(x, bounds.first, bounds.second);
                          });
        });
  });
  if (listener.hasErased)
    eraseDeadOps(root);
}

namespace {
/// The weight and the bias of a layer with the batch norm after it folded in.
struct FoldedNorm {
  static std::optional<FoldedNorm> compute(BatchNormOp norm);

  BatchNormOp norm;
  std::vector<float> weight, bias;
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
  ArrayRef<int64_t> shape = getShape(layer.getWeight());
  auto weight = readFloats(layer.getWeight(), shape);
  auto bias = layer.getBias()
                  ? readFloats(layer.getBias(), getShape(layer.getBias()))
                  : std::vector<float>(affine->factors.size());
  if (!weight || !bias)
    return std::nullopt;

  forEachRun(shape, layer.getChannelBlocks(),
             [&](int64_t channel, int64_t begin, int64_t end) {
               for (float &x :
                    MutableArrayRef(*weight).slice(begin, end - begin))
                 x = static_cast<float>(x * affine->factors[channel]);
             });
  for (auto [factor, offset, value] :
       llvm::zip(affine->factors, affine->offsets, *bias))
    value = static_cast<float>(value * factor + offset);
  return FoldedNorm{norm, std::move(*weight), std::move(*bias)};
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
    auto getTypeOf = [](Value v) {
      return cast<RankedTensorType>(v.getType());
    };
    rewriter.setInsertionPoint(layer);
    Value newWeight =
        deriveConstant(rewriter, layer.getWeight(),
                       createElements(getTypeOf(layer.getWeight()), weight));
    Value newBias =
        createConstant(rewriter, layer.getLoc(),
                       createElements(getTypeOf(norm.getBias()), bias));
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
