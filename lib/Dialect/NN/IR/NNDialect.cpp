//===- NNDialect.cpp - The nn dialect and its attributes ------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Inlining.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

#include "qopt/Dialect/NN/IR/NNDialect.cpp.inc"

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

LogicalResult NNDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attr) {
  auto require = [&](bool holds, StringRef what) -> LogicalResult {
    return holds ? success()
                 : op->emitError() << attr.getName() << " must be " << what;
  };
  if (attr.getName() == getOriginAttrHelper().getName())
    return require(isa<OriginAttr>(attr.getValue()), "a #nn.origin");
  if (attr.getName() == getSymbolsAttrHelper().getName()) {
    auto list = dyn_cast<ArrayAttr>(attr.getValue());
    return require(list && llvm::all_of(list, llvm::IsaPred<SymbolAttr>),
                   "a list of #nn.symbol");
  }
  if (attr.getName() == getConditionsAttrHelper().getName()) {
    auto set = dyn_cast<IntegerSetAttr>(attr.getValue());
    return require(set && set.getValue().getNumDims() == 0,
                   "an affine set of symbols alone");
  }
  return op->emitError() << "unknown attribute " << attr.getName();
}

LogicalResult SymbolAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringAttr name, int64_t min, int64_t max,
                                 int64_t example) {
  if (0 <= min && min <= example && example <= max)
    return success();
  return emitError() << "symbol " << name
                     << " must have 0 <= min <= example <= max";
}
