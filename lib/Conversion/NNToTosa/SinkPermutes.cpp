//===- SinkPermutes.cpp - Let changes of layout cancel --------------------===//

#include "TosaBuilder.h"

#include "qopt/Dialect/NN/Transforms/Simplify.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;

/// How many of the first operands `op` combines element by element, or along
/// axes that can be renamed. 0 for any other op.
static size_t countMovable(Operation *op) {
  if (auto rescale = dyn_cast<tosa::RescaleOp>(op))
    return !rescale.getPerChannel();
  if (isa<tosa::CastOp, tosa::ClampOp, tosa::TableOp>(op))
    return 1;
  if (auto sum = dyn_cast<nn::SumOp>(op))
    return sum.getKeepDims();
  return isa<nn::AddOp, nn::CatOp, nn::ClampOpInterface, nn::DivOp,
             nn::MaximumOp, nn::MinimumOp, nn::MulOp, nn::SubOp>(op) ||
                 nn::has<nn::Activation, nn::Pointwise>(op)
             ? op->getNumOperands()
             : 0;
}

static Value sink(NNBuilder &b, Operation *op) {
  if (auto permute = dyn_cast<nn::PermuteOp>(op);
      permute && permute.getInput().getDefiningOp<nn::PermuteOp>())
    return b.permute(permute.getInput(), permute.getPermutation());
  size_t count = countMovable(op);
  if (count == 0 || !TosaBuilder::canHold(op))
    return nullptr;
  Sizes sizes = getSizes(op->getResult(0));
  ArrayRef<int64_t> order;
  for (Value operand : op->getOperands().take_front(count)) {
    auto permute = operand.getDefiningOp<nn::PermuteOp>();
    if (permute && getShape(operand).size() == sizes.size() &&
        (order.empty() || order == permute.getPermutation()))
      order = permute.getPermutation();
    else if (!matchConstant(operand))
      return nullptr;
  }
  if (order.empty())
    return nullptr;

  SmallVector<int64_t> inverse = invertPermutationVector(order);
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : MutableArrayRef(operands).take_front(count))
    operand = b.permute(b.withRank(operand, sizes.size()), inverse);
  Operation *moved = b.clone(*op);
  moved->setOperands(operands);
  Value result = moved->getResult(0);
  result.setType(
      withSizes(result.getType(), applyPermutation(ArrayRef(sizes), inverse)));
  if (auto cat = dyn_cast<nn::CatOp>(moved))
    cat.setAxis(order[cat.getAxis()]);
  if (auto sum = dyn_cast<nn::SumOp>(moved)) {
    auto axes = llvm::map_to_vector(sum.getAxes(),
                                    [&](int64_t axis) { return order[axis]; });
    llvm::sort(axes);
    sum.setAxes(axes);
  }
  return b.permute(result, order);
}

void qopt::sinkPermutes(Operation *root) {
  root->walk([](Operation *op) {
    if (op->getNumResults() != 1)
      return;
    NNBuilder b(op->getLoc(), OpBuilder(op));
    if (Value result = sink(b, op))
      op->getResult(0).replaceAllUsesWith(result);
  });
  nn::eraseDeadOps(root);
}
