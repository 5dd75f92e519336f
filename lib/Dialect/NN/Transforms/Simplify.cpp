//===- Simplify.cpp - Folds before quantization ---------------------------===//

#include "qopt/Dialect/NN/Transforms/Simplify.h"

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Permute.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/StringMap.h"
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

static llvm::Error replaceByConstant(RewriterBase &rewriter, Operation *op,
                                     llvm::Expected<ElementsAttr> value) {
  if (!value)
    return value.takeError();
  rewriter.replaceOp(op, createConstant(rewriter, op->getLoc(), *value));
  return llvm::Error::success();
}

static llvm::Error fold(RewriterBase &rewriter, ReshapeOp op) {
  if (ElementsAttr input = matchConstant(op.getInput()))
    return replaceByConstant(rewriter, op,
                             reshapeElements(input, op.getType().getShape()));
  if (op.getInput().getType() == op.getType())
    rewriter.replaceOp(op, op.getInput());
  return llvm::Error::success();
}

static llvm::Error fold(RewriterBase &rewriter, PermuteOp op) {
  ElementsAttr input = matchConstant(op.getInput());
  if (!input || !op.getType().hasStaticShape())
    return llvm::Error::success();
  return replaceByConstant(rewriter, op,
                           permuteElements(input, op.getPermutation()));
}

static llvm::Error fold(RewriterBase &rewriter, AdaptiveAvgPoolOp op) {
  if (op.getInput().getType() == op.getType())
    rewriter.replaceOp(op, op.getInput());
  return llvm::Error::success();
}

static llvm::Expected<std::vector<float>> readFloats(Value constant) {
  llvm::Expected<ConstantData> data =
      ConstantData::read(matchConstant(constant));
  if (!data)
    return data.takeError();
  return data->getValues<float>().vec();
}

/// Folds an elementwise op on float constants, such as a pruned weight's
/// product with its mask.
static llvm::Error foldElementwise(RewriterBase &rewriter, Operation *op,
                                   function_ref<float(float, float)> compute) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!type.getElementType().isF32() ||
      !llvm::all_of(op->getOperands(), matchConstant) ||
      !llvm::is_contained(op->getOperandTypes(), type))
    return llvm::Error::success();

  SmallVector<std::vector<float>, 2> operands;
  for (Value operand : op->getOperands()) {
    llvm::Expected<ConstantData> data =
        ConstantData::read(matchConstant(operand));
    if (!data)
      return data.takeError();
    std::vector<char> bytes = broadcastBytes(
        data->getBytes(), sizeof(float), getShape(operand), type.getShape());
    std::vector<float> &values = operands.emplace_back(type.getNumElements());
    llvm::copy(bytes, reinterpret_cast<char *>(values.data()));
  }
  for (auto [lhs, rhs] : llvm::zip(operands.front(), operands.back()))
    lhs = compute(lhs, rhs);
  return replaceByConstant(rewriter, op,
                           createElements(type, operands.front()));
}

static llvm::Error fold(RewriterBase &rewriter, AddOp op) {
  return foldElementwise(rewriter, op, std::plus<>());
}

static llvm::Error fold(RewriterBase &rewriter, SubOp op) {
  return foldElementwise(rewriter, op, std::minus<>());
}

static llvm::Error fold(RewriterBase &rewriter, MulOp op) {
  return foldElementwise(rewriter, op, std::multiplies<>());
}

static llvm::Error fold(RewriterBase &rewriter, ClampOpInterface op) {
  return foldElementwise(rewriter, op,
                         [bounds = op.getBounds()](float x, float) {
                           return std::clamp(x, bounds.first, bounds.second);
                         });
}

static llvm::Error fold(RewriterBase &rewriter, BatchNormOp norm) {
  auto layer = norm.getInput().getDefiningOp<WeightedOpInterface>();
  if (!layer || !getOnlyUser<BatchNormOp>(norm.getInput()) ||
      layer.getResultChannelAxis() != 1 ||
      norm.getInput().getType() != norm.getType() ||
      !llvm::all_of(layer->getOperands().drop_front(), matchConstant) ||
      !llvm::all_of(norm->getOperands().drop_front(), matchConstant))
    return llvm::Error::success();

  llvm::Expected<ChannelAffine> affine = norm.getAffineForm();
  if (!affine)
    return affine.takeError();
  llvm::Expected<std::vector<float>> weight = readFloats(layer.getWeight());
  if (!weight)
    return weight.takeError();
  llvm::Expected<std::vector<float>> bias =
      layer.getBias() ? readFloats(layer.getBias())
                      : std::vector<float>(affine->factors.size());
  if (!bias)
    return bias.takeError();

  int64_t rowSize = layer.getReductionSize();
  for (auto [channel, factor, offset, value] :
       llvm::enumerate(affine->factors, affine->offsets, *bias)) {
    for (float &element :
         MutableArrayRef(*weight).slice(channel * rowSize, rowSize))
      element = static_cast<float>(element * factor);
    value = static_cast<float>(value * factor + offset);
  }

  rewriter.setInsertionPoint(layer);
  auto createLike = [&](Value like, const std::vector<float> &data) {
    return createConstant(
        rewriter, layer.getLoc(),
        createElements(cast<RankedTensorType>(like.getType()), data));
  };
  rewriter.modifyOpInPlace(layer, [&] {
    layer.getWeightMutable().set(createLike(layer.getWeight(), *weight));
    layer.getBiasMutable().assign(createLike(norm.getBias(), *bias));
  });
  rewriter.replaceOp(norm, layer->getResults());
  return llvm::Error::success();
}

LogicalResult nn::simplify(Operation *root) {
  // An unused op would keep a layer from having a single use.
  eraseDeadOps(root);

  IRRewriter rewriter(root->getContext());
  WalkResult result = root->walk([&](LayerOpInterface layer) -> WalkResult {
    rewriter.setInsertionPoint(layer);
    Location loc = layer.getLoc();
    return diagnose(
        loc, TypeSwitch<Operation *, llvm::Error>(layer)
                 .Case<AdaptiveAvgPoolOp, AddOp, BatchNormOp, ClampOpInterface,
                       MulOp, PermuteOp, ReshapeOp, SubOp>(
                     [&](auto op) { return fold(rewriter, op); })
                 .Default([](Operation *) { return llvm::Error::success(); }));
  });
  eraseDeadOps(root);
  return failure(result.wasInterrupted());
}

void nn::nameLayers(Operation *root) {
  MLIRContext *context = root->getContext();
  llvm::StringMap<unsigned> repeats;
  root->walk([&](LayerOpInterface layer) {
    StringRef wanted = layer.getLayerName();
    std::string name = wanted.str();
    while (!repeats.try_emplace(name).second)
      name = (wanted + "@" + Twine(++repeats[wanted])).str();

    auto nameAttr = StringAttr::get(context, name);
    OriginAttr old = layer.getOriginAttr();
    layer.setOriginAttr(
        old ? OriginAttr::get(context, nameAttr, old.getModule(), old.getType(),
                              old.getCall(), old.getIndex())
            : OriginAttr::get(context, nameAttr, {}, {}, {}, 0));
  });
}
