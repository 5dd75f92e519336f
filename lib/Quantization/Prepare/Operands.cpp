//===- Operands.cpp - What a fused group reads and makes ------------------===//

#include "Operands.h"
#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

static bool isFloatTensor(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getElementType().isF32();
}

PatternTable::PatternTable(const Backend &backend) {
  for (const QuantPattern &pattern : backend.patterns.getPatterns())
    patterns.try_emplace(pattern.ops.str(), &pattern);
}

Operands::Operands(FusedOp fused, const QuantPattern &pattern)
    : result(fused.getResult(std::min(pattern.ops.result.value_or(0),
                                      fused.getNumResults() - 1))) {
  SmallVector<Operation *> ops = getMembers(fused);
  for (Operation *op : ops) {
    std::optional<unsigned> weight, bias;
    if (op == ops.front())
      std::tie(weight, bias) = std::pair(pattern.weight, pattern.bias);
    else if (auto weighted = dyn_cast<nn::WeightedOpInterface>(op))
      weight = weighted.getWeightMutable().getOperandNumber();

    if (weight && *weight < op->getNumOperands())
      weights.push_back(&op->getOpOperand(*weight));
    if (bias && *bias < op->getNumOperands())
      biases.push_back(&op->getOpOperand(*bias));
    for (OpOperand &use : nn::getDataUses(op))
      if (use.getOperandNumber() != weight && use.getOperandNumber() != bias &&
          isFloatTensor(use.get()) &&
          !llvm::is_contained(ops, use.get().getDefiningOp()))
        inputs.push_back(&use);
  }
}

std::string Operands::findObstacle(Dependences &dependences,
                                   Infinities &infinities) const {
  Operation *op = lookIntoGroup(result).getDefiningOp();
  if (!isFloatTensor(result))
    return llvm::formatv("it computes in {0}, not in float",
                         getElementTypeOrSelf(result));
  for (OpOperand *weight : weights) {
    if (!matchConstant(weight->get()))
      return "weight " + nn::describeSource(weight->get());
    if (!isFloatTensor(weight->get()) || getShape(weight->get()).empty())
      return "its weight is no float array";
  }
  for (OpOperand *bias : biases)
    if (!matchConstant(bias->get()))
      return "bias " + nn::describeSource(bias->get());
  auto dependsOn = [&](Dependence dependence) {
    return [&, dependence](OpOperand *use) {
      return dependences.get(use->get()) == dependence;
    };
  };
  if (!inputs.empty() && llvm::all_of(inputs, dependsOn(Dependence::Constants)))
    return "it computes on constants alone";
  // Positions must stay exact, and outgrow any range that calibration saw.
  if (weights.empty() && llvm::any_of(inputs, dependsOn(Dependence::Sizes)))
    return "it reads a value that follows from the inputs' sizes alone";

  auto pad = dyn_cast<nn::PadOp>(op);
  if ((pad && !pad.getValue().isFinite()) ||
      llvm::any_of(inputs, [&](OpOperand *use) {
        return weights.empty() ? infinities.reach(use->get())
                               : isInfiniteConstant(use->get());
      }))
    return "it brings in NaN or infinity, which integers cannot hold";
  return "";
}

SmallVector<int64_t> quant_pattern::getWeightScaleShape(OpOperand &weight,
                                                        QuantSpec &spec,
                                                        std::string &note) {
  if (spec.granularity == QuantSpec::Granularity::Tensor)
    return {};
  ArrayRef<int64_t> shape = getShape(weight.get());
  SmallVector<int64_t> blocks(shape.size(), 1);
  blocks.front() = shape.front();
  auto weighted = dyn_cast<nn::WeightedOpInterface>(weight.getOwner());
  if (weighted && &weighted.getWeightMutable() == &weight)
    blocks = weighted.getChannelBlocks();
  auto rank = static_cast<int64_t>(shape.size());
  if (spec.axis && (*spec.axis < -rank || *spec.axis >= rank)) {
    note = llvm::formatv("its weight has no axis {0}, and is scaled by output "
                         "channel",
                         *spec.axis);
  } else if (spec.axis) {
    int64_t axis = llvm::mod(*spec.axis, rank);
    blocks.assign(rank, 1);
    blocks[axis] = shape[axis];
  }
  if (spec.granularity != QuantSpec::Granularity::Group)
    return blocks;

  size_t axis = weighted && weighted.hasWeightByColumns() ? 0 : 1;
  if (shape.size() == 2 && shape[axis] % spec.groupSize == 0) {
    blocks[axis] = shape[axis] / spec.groupSize;
    return blocks;
  }
  note = shape.size() == 2
             ? llvm::formatv(
                   "its width, {0}, is no multiple of the group size, {1}",
                   shape[axis], spec.groupSize)
                   .str()
             : "only a matrix can be split into groups";
  note += ", so its weight is in int8 by channel";
  spec = QConfig::lookUpRecipe("int8-dynamic")->weight;
  return blocks;
}

SmallVector<int64_t> quant_pattern::getTokenScaleShape(OpOperand &input,
                                                       bool perPixel) {
  SmallVector<int64_t> shape(getShape(input.get()));
  if (perPixel) {
    shape[1] = 1;
    return shape;
  }
  // A convolution mixes the positions of an image, so that is its token.
  size_t first = isa<nn::ConvOp>(input.getOwner()) ? 1 : shape.size() - 1;
  for (size_t dim = first; dim < shape.size(); ++dim)
    shape[dim] = 1;
  return shape;
}
