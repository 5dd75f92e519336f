//===- NNMovementOps.cpp - Data movement ----------------------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

LogicalResult ReshapeOp::verify() { return verifyReshape(*this); }

bool ReshapeOp::passesChannelScale(int64_t axis) {
  return getType().getRank() > axis &&
         ArrayRef<Size>(getSizes(getInput())).take_front(axis + 1) ==
             ArrayRef<Size>(getSizes(getType())).take_front(axis + 1);
}

LogicalResult ExpandOp::verify() {
  return verifyBroadcastsTo(*this, "input", getInput(), getType().getShape());
}

LogicalResult SizeOp::verify() {
  if (getMap().getNumDims() != 0 || getMap().getNumResults() != 1)
    return emitOpError("needs a map of symbols alone, with one result");
  return success();
}

LogicalResult SetSizeOp::verify() {
  auto module = (*this)->getParentOfType<ModuleOp>();
  SmallVector<SymbolAttr> symbols =
      module ? getSymbols(module) : SmallVector<SymbolAttr>();
  if (getSymbol() >= symbols.size() || !symbols[getSymbol()].getFromData())
    return emitOpError("must number a symbol that is from_data");
  return success();
}

LogicalResult PermuteOp::verify() {
  return verifyPermutation(*this, getPermutation());
}

LogicalResult CatOp::verify() {
  return verifyConcatenation(*this, getAxisAttr().getInt());
}

LogicalResult PadOp::verify() {
  return verifyPadding(*this, getPadBegin(), getPadEnd());
}

LogicalResult SliceOp::verify() {
  return verifySlice(*this, getOffsets(), getStrides());
}
