//===- QuantPatternDialect.cpp - Dialect and attributes -------------------===//

#include "Annotations.h"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"
#include "qopt/Support/Inlining.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt::quant_pattern;

#include "qopt/Dialect/QuantPattern/IR/QuantPatternDialect.cpp.inc"
#include "qopt/Dialect/QuantPattern/IR/QuantPatternEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/QuantPattern/IR/QuantPatternAttrs.cpp.inc"

void QuantPatternDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qopt/Dialect/QuantPattern/IR/QuantPatternAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.cpp.inc"
      >();
  addInterfaces<AlwaysInlinable>();
}

LogicalResult
QuantPatternDialect::verifyOperationAttribute(Operation *op,
                                              NamedAttribute attr) {
  if (attr.getName() == getEncodingsAttrHelper().getName() ||
      attr.getName() == getRequantizeAttrHelper().getName())
    return verifyAnnotation(op, attr, op->getResultTypes());
  if (attr.getName() == getKeepFloatAttrHelper().getName() ||
      attr.getName() == getFloatResultAttrHelper().getName())
    return isa<UnitAttr>(attr.getValue())
               ? success()
               : op->emitError() << attr.getName() << " takes no value";
  if (attr.getName() == getMinScaleAttrHelper().getName()) {
    auto scale = dyn_cast<FloatAttr>(attr.getValue());
    return scale && scale.getType().isF32() && scale.getValue().isFinite()
               ? success()
               : op->emitError() << attr.getName() << " must be a finite f32";
  }
  if (!llvm::is_contained(
          {getModelAttrHelper().getName(), getGraphAttrHelper().getName(),
           getConfigAttrHelper().getName(), getBackendAttrHelper().getName(),
           getNarrowedConfigAttrHelper().getName(),
           getUserAttrHelper().getName()},
          attr.getName()))
    return op->emitError() << "unknown attribute " << attr.getName();
  if (!isa<StringAttr>(attr.getValue()))
    return op->emitError() << attr.getName() << " must be a string";
  return success();
}

LogicalResult QuantPatternDialect::verifyRegionArgAttribute(
    Operation *op, unsigned, unsigned argIndex, NamedAttribute attr) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function || (attr.getName() != getEncodingsAttrHelper().getName() &&
                    attr.getName() != getRequantizeAttrHelper().getName()))
    return op->emitError() << "an argument cannot have " << attr.getName();
  return verifyAnnotation(op, attr,
                          function.getArgumentTypes().slice(argIndex, 1));
}

std::pair<int32_t, int32_t> StorageAttr::getFullRange(StorageKind kind) {
  if (kind == StorageKind::F16)
    return {-65504, 65504};
  return kind == StorageKind::I8 ? std::pair(-128, 127) : std::pair(0, 255);
}

bool StorageAttr::hasFullRange() const {
  return std::pair(getMin(), getMax()) == getFullRange(getKind());
}

Type StorageAttr::getElementType() const {
  if (isFloat())
    return Float16Type::get(getContext());
  return IntegerType::get(getContext(), 8);
}

LogicalResult StorageAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  StorageKind kind, int32_t min, int32_t max) {
  auto [least, greatest] = getFullRange(kind);
  if (kind == StorageKind::F16 && (min != least || max != greatest))
    return emitError() << "f16 storage cannot have a range";
  if (min < least || max > greatest || min >= max || max - min < 2)
    return emitError() << "the range must hold 3 or more values of "
                       << stringifyStorageKind(kind) << ", but is " << min
                       << ":" << max;
  return success();
}

Attribute StorageAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  FailureOr<StorageKind> kind = FieldParser<StorageKind>::parse(parser);
  if (failed(kind))
    return {};
  auto [min, max] = getFullRange(*kind);
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseInteger(min) || parser.parseColon() ||
       parser.parseInteger(max)))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<StorageAttr>(loc, parser.getContext(), *kind, min,
                                        max);
}

void StorageAttr::print(AsmPrinter &printer) const {
  printer << '<' << stringifyStorageKind(getKind());
  if (!hasFullRange())
    printer << ", " << getMin() << ':' << getMax();
  printer << '>';
}
