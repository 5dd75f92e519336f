//===- NNTransformerOps.cpp - Norms and attention -------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

static LogicalResult verifyRowNorm(Operation *op) {
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  if (shape.empty() || op->getNumOperands() > 3)
    return op->emitOpError("needs rank 1 or more, and at most 2 parameters");
  for (Value parameter : op->getOperands().drop_front())
    if (failed(verifyShape(op, "each parameter", parameter, shape.back())))
      return failure();
  return verifyResultShape(op, shape);
}

LogicalResult LayerNormOp::verify() { return verifyRowNorm(*this); }
LogicalResult RmsNormOp::verify() { return verifyRowNorm(*this); }

LogicalResult RotaryOp::verify() {
  ArrayRef<int64_t> shape = getShape(getInput());
  if (shape.empty() || shape.back() < 0 || shape.back() % 2 != 0)
    return emitOpError("input must end in a static, even dimension");
  for (Value table : {getCos(), getSin()}) {
    if (getShape(table).size() != shape.size() ||
        getShape(table).back() != shape.back())
      return emitOpError(
          "cos and sin must have the input's rank and last dimension");
    if (failed(verifyBroadcastsTo(*this, "a table", table, shape)))
      return failure();
  }
  return verifyResultShape(*this, shape);
}

SmallVector<int64_t> AttentionOp::getOrder(int64_t tensor) {
  if (llvm::is_contained(getTokensFirst(), tensor))
    return {0, 2, 1, 3};
  return {0, 1, 2, 3};
}

Sizes AttentionOp::getHeadsFirstSizes(int64_t tensor) {
  Sizes sizes = getSizes(tensor == 3 ? getResult() : getOperand(tensor));
  return Sizes(applyPermutation(ArrayRef(sizes), getOrder(tensor)));
}

int64_t AttentionOp::countMACs() {
  Sizes sizes = getHeadsFirstSizes(0), value = getHeadsFirstSizes(2);
  sizes.back() = (sizes.back() + value[3]) * value[2];
  return getExample(*this, countElements(sizes));
}

LogicalResult AttentionOp::verify() {
  auto hasRank4 = [](Type type) {
    return cast<ShapedType>(type).getRank() == 4;
  };
  if (!llvm::all_of(getOperandTypes(), hasRank4) || !hasRank4(getType()))
    return emitOpError("needs tensors of rank 4");
  if (llvm::any_of(getTokensFirst(), [](int64_t i) { return i < 0 || i > 3; }))
    return emitOpError("tokens_first must hold numbers from 0 to 3");

  auto query = applyPermutation(getShape(getQuery()), getOrder(0));
  auto key = applyPermutation(getShape(getKey()), getOrder(1));
  int64_t depth = getShape(getValue()).back();
  if (query[1] < 1 || key[1] < 1 || query[1] % key[1] != 0)
    return emitOpError(
        "the query's heads must be a static multiple of the key's");
  auto arrange = [&](int64_t tensor, ArrayRef<int64_t> shape) {
    return applyPermutation(shape, getOrder(tensor));
  };
  return success(
      succeeded(
          verifyShape(*this, "key", getKey(),
                      arrange(1, {query[0], key[1], key[2], query[3]}))) &&
      succeeded(verifyShape(*this, "value", getValue(),
                            arrange(2, {query[0], key[1], key[2], depth}))) &&
      succeeded(verifyResultShape(
          *this, arrange(3, {query[0], query[1], query[2], depth}))) &&
      (!getMask() ||
       succeeded(verifyBroadcastsTo(*this, "mask", getMask(),
                                    {query[0], query[1], query[2], key[2]}))));
}
