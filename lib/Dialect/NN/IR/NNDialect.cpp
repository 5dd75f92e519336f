//===- NNDialect.cpp - The nn dialect and its interfaces ------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Inlining.h"
#include "qopt/Support/Verification.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt::nn;

#include "qopt/Dialect/NN/IR/NNDialect.cpp.inc"
#include "qopt/Dialect/NN/IR/NNInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/NN/IR/NNAttrs.cpp.inc"

void NNDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qopt/Dialect/NN/IR/NNAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/NN/IR/NNOps.cpp.inc"
      >();
  addInterfaces<AlwaysInlinable>();
}

StringRef LayerOpInterface::getLayerName() {
  if (OriginAttr origin = getOriginAttr())
    return origin.getName();
  if (auto named = getLoc()->findInstanceOf<NameLoc>())
    return named.getName();
  return getKind();
}

Value WeightedOpInterface::getBias() {
  MutableOperandRange bias = getBiasMutable();
  return bias.empty() ? Value() : bias[0].get();
}

int64_t WeightedOpInterface::getReductionSize() {
  ArrayRef<int64_t> shape = getShape(getWeight()).drop_front();
  return ShapedType::isDynamicShape(shape) ? 0 : llvm::product_of(shape);
}
