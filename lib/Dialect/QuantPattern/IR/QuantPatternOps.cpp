//===- QuantPatternOps.cpp - Verifiers of quant_pattern -------------------===//

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::quant_pattern;

#define GET_OP_CLASSES
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.cpp.inc"

static LogicalResult verifyGranularity(Operation *op, Value input,
                                       Value scale) {
  ArrayRef<int64_t> shape = getShape(input), blocks = getShape(scale);
  auto divides = [](int64_t count, int64_t size) {
    return count == 1 || count == size ||
           (count > 0 && size > 0 && size % count == 0);
  };
  if (blocks.empty() || llvm::all_of_zip(blocks, shape, divides))
    return success();
  return op->emitOpError() << "scale must have rank 0 or split the shape "
                           << formatShape(shape)
                           << " into equal blocks, but has shape "
                           << formatShape(blocks);
}

LogicalResult QuantizeOp::verify() {
  return verifyGranularity(*this, getInput(), getScale());
}

LogicalResult DequantizeOp::verify() {
  return verifyGranularity(*this, getInput(), getScale());
}

LogicalResult ChooseQParamsOp::verify() {
  return verifyGranularity(*this, getInput(), getScale());
}

LogicalResult QParamsOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto observer =
      symbols.lookupNearestSymbolFrom<ObserverOp>(*this, getObserverAttr());
  if (!observer)
    return emitOpError() << getObserverAttr() << " is no observer";
  for (Operation *user : getScale().getUsers()) {
    auto quantize = dyn_cast<QuantizeOp>(user);
    if (quantize && quantize.getStorage() != observer.getStorage())
      return quantize.emitOpError()
                 .append("must have the storage of its observer, ",
                         observer.getStorage())
                 .attachNote(observer.getLoc())
             << "the observer is here";
  }
  return success();
}
