//===- NNDialect.cpp - The nn dialect and its attributes ------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Inlining.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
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
  addPrimitives();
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
  if (attr.getName() == getSourceAttrHelper().getName())
    return require(isa<StringAttr>(attr.getValue()), "a string");
  if (attr.getName() == getEntryAttrHelper().getName())
    return require(isa<UnitAttr>(attr.getValue()) &&
                       isa<FunctionOpInterface>(op),
                   "a unit attribute on a function");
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
  if (attr.getName() == getConditionTextsAttrHelper().getName()) {
    auto list = dyn_cast<ArrayAttr>(attr.getValue());
    return require(list && llvm::all_of(list, llvm::IsaPred<StringAttr>),
                   "a list of strings");
  }
  if (attr.getName() == getNanAsAttrHelper().getName()) {
    auto number = dyn_cast<FloatAttr>(attr.getValue());
    return require(number && number.getType().isF32() &&
                       isa<HardtanhOp, MaxPoolOp, ReluOp>(op),
                   "an f32 on a relu, a hardtanh or a max_pool");
  }
  if (attr.getName() == getSkipsNanAttrHelper().getName()) {
    auto list = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
    return require(list && isa<MaximumOp, MinimumOp>(op) &&
                       llvm::all_of(list.asArrayRef(), llvm::isUInt<1>),
                   "a list of operands of a maximum or a minimum");
  }
  if (attr.getName() == getFiniteAttrHelper().getName())
    return require(isa<UnitAttr>(attr.getValue()) && isa<ReluOp>(op),
                   "a unit attribute on a relu");
  return op->emitError() << "unknown attribute " << attr.getName();
}

LogicalResult NNDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                     unsigned resultIndex,
                                                     NamedAttribute attr) {
  if (attr.getName() != getWrittenInputAttrHelper().getName())
    return success();
  auto function = dyn_cast<FunctionOpInterface>(op);
  auto index = dyn_cast<IntegerAttr>(attr.getValue());
  if (function && index && index.getType().isSignlessInteger(64) &&
      index.getValue().ult(function.getNumArguments()) &&
      succeeded(
          verifyCompatibleShape(function.getArgumentTypes()[index.getInt()],
                                function.getResultTypes()[resultIndex])) &&
      getElementTypeOrSelf(function.getArgumentTypes()[index.getInt()]) ==
          getElementTypeOrSelf(function.getResultTypes()[resultIndex]))
    return success();
  return op->emitError() << attr.getName()
                         << " must number an argument of the result's type";
}

LogicalResult SymbolAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringAttr name, int64_t min, int64_t max,
                                 int64_t example, bool fromData) {
  if ((0 <= min || fromData) && min <= example && example <= max)
    return success();
  return emitError() << "symbol " << name
                     << " must have 0 <= min <= example <= max";
}
