//===- FoldChannelAffine.cpp - Fold factors and offsets into a layer ------===//

#include "FoldChannelAffine.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// A number for each channel, if `constant` varies along no other dimension.
static std::optional<std::vector<float>>
readByChannel(Value constant, nn::WeightedOpInterface layer) {
  ArrayRef<int64_t> result = getShape(layer->getResult(0));
  SmallVector<int64_t> wanted(result.size(), 1);
  int64_t axis = layer.getResultChannelAxis();
  wanted[axis] = result[axis];
  if (ShapedType::isDynamic(wanted[axis]) || !matchConstant(constant) ||
      !llvm::all_of(
          llvm::zip(llvm::reverse(getShape(constant)), llvm::reverse(wanted)),
          [](auto sizes) {
            auto [given, allowed] = sizes;
            return given == 1 || given == allowed;
          }))
    return std::nullopt;
  return readFloatsToFold(constant, wanted);
}

/// What `op` does to the channels of `value`, if it is such an op.
static std::optional<nn::ChannelAffine>
getAffineForm(Operation *op, Value value, nn::WeightedOpInterface layer) {
  if (op->getNumResults() != 1 || op->getResult(0).getType() != value.getType())
    return std::nullopt;
  if (auto norm = dyn_cast<nn::BatchNormOp>(op);
      norm && norm.getInput() == value && layer.getResultChannelAxis() == 1)
    return llvm::expectedToOptional(norm.getAffineForm());
  if (!isa<nn::AddOp, nn::DivOp, nn::MulOp, nn::SubOp>(op))
    return std::nullopt;
  bool comesFirst = op->getOperand(0) == value;
  std::optional<std::vector<float>> numbers =
      readByChannel(op->getOperand(comesFirst), layer);
  if (!numbers || (isa<nn::DivOp>(op) && !comesFirst))
    return std::nullopt;

  nn::ChannelAffine form;
  for (double number : *numbers) {
    std::pair<double, double> step{1, number};
    if (isa<nn::MulOp, nn::DivOp>(op))
      step = {isa<nn::MulOp>(op) ? number : 1 / number, 0};
    else if (isa<nn::SubOp>(op))
      step = comesFirst ? std::pair(1.0, -number) : std::pair(-1.0, number);
    if (!std::isfinite(step.first) || !std::isfinite(step.second))
      return std::nullopt;
    form.factors.push_back(step.first);
    form.offsets.push_back(step.second);
  }
  return form;
}

SmallVector<Operation *>
quant_pattern::findChannelAffineOps(nn::WeightedOpInterface layer,
                                    function_ref<bool(Operation *)> mayFold) {
  SmallVector<Operation *> ops;
  Value value = layer->getResult(0);
  while (auto user = nn::getOnlyUser<nn::LayerOpInterface>(value)) {
    if (!getAffineForm(user, value, layer) || !mayFold(user))
      break;
    ops.push_back(user);
    value = user->getResult(0);
  }
  return ops;
}

LogicalResult quant_pattern::foldChannelAffineOps(RewriterBase &rewriter,
                                                  nn::WeightedOpInterface layer,
                                                  ArrayRef<Operation *> ops) {
  std::optional<nn::ChannelAffine> all;
  Value value = layer->getResult(0);
  for (Operation *op : ops) {
    std::optional<nn::ChannelAffine> step = getAffineForm(op, value, layer);
    if (!step)
      return failure();
    if (all)
      for (auto [factor, offset, earlierFactor, earlierOffset] : llvm::zip(
               step->factors, step->offsets, all->factors, all->offsets)) {
        offset += factor * earlierOffset;
        factor *= earlierFactor;
      }
    all = std::move(step);
    value = op->getResult(0);
  }
  if (!all)
    return failure();
  bool scales = llvm::any_of(all->factors, [](double x) { return x != 1; });
  if (scales && !layer.getWeight().hasOneUse())
    return failure();
  std::optional<nn::FoldedConstants> folded =
      nn::FoldedConstants::compute(layer, *all);
  if (!folded || !folded->areFinite)
    return failure();
  folded->replace(rewriter, ops.back());
  for (Operation *op : llvm::reverse(ops.drop_back()))
    rewriter.eraseOp(op);
  return success();
}
