//===- NNDialect.cpp - The nn dialect and its interfaces ------------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Inlining.h"
#include "qopt/Support/Verification.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;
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

SmallVector<SymbolAttr> nn::getSymbols(ModuleOp module) {
  auto list = module->getAttrOfType<ArrayAttr>(
      NNDialect::SymbolsAttrHelper::getNameStr());
  return list ? llvm::to_vector(list.getAsRange<SymbolAttr>())
              : SmallVector<SymbolAttr>();
}

std::optional<SymbolSource> nn::findSymbolSource(FunctionType signature,
                                                 unsigned symbol) {
  Size wanted(getAffineSymbolExpr(symbol, signature.getContext()));
  for (auto [input, type] : llvm::enumerate(signature.getInputs())) {
    for (auto [dim, size] :
         llvm::enumerate(hasKnownSizes(type) ? getSizes(type) : Sizes())) {
      std::optional<int64_t> at0 =
          size.evaluate(SmallVector<int64_t>(symbol + 1, 0));
      std::optional<int64_t> at1 =
          size.evaluate(SmallVector<int64_t>(symbol + 1, 1));
      if (at0 && at1 && *at1 > *at0 && size == wanted * (*at1 - *at0) + *at0)
        return SymbolSource{input, dim, *at1 - *at0, *at0};
    }
  }
  return std::nullopt;
}

int64_t nn::getExample(Operation *op, Size size) {
  SmallVector<int64_t> examples;
  if (auto module = size.isStatic() ? nullptr : op->getParentOfType<ModuleOp>())
    for (SymbolAttr symbol : getSymbols(module))
      examples.push_back(symbol.getExample());
  return size.evaluate(examples).value_or(0);
}

Value nn::createSize(OpBuilder &builder, Location loc, Size size) {
  if (size.isStatic())
    return arith::ConstantIndexOp::create(builder, loc, size.getDim());
  return SizeOp::create(builder, loc, size.getMap(builder.getContext()));
}

Size nn::matchSize(OpFoldResult index) {
  if (std::optional<int64_t> number = getConstantIntValue(index))
    return *number;
  auto op = cast<Value>(index).getDefiningOp<SizeOp>();
  return op ? Size(op.getMap().getResult(0)) : Size(ShapedType::kDynamic);
}

OriginAttr nn::getOrigin(Operation *op) {
  if (auto layer = dyn_cast<LayerOpInterface>(op))
    return layer.getOriginAttr();
  return op->getAttrOfType<OriginAttr>(
      NNDialect::OriginAttrHelper::getNameStr());
}

void nn::setOrigin(Operation *op, OriginAttr origin) {
  if (auto layer = dyn_cast<LayerOpInterface>(op))
    return layer.setOriginAttr(origin);
  op->setDiscardableAttr(NNDialect::OriginAttrHelper::getNameStr(), origin);
}

OriginAttr nn::renameOrigin(OriginAttr origin, StringAttr name) {
  if (!origin)
    return OriginAttr::get(name.getContext(), name, {}, {}, {}, 0);
  return OriginAttr::get(name.getContext(), name, origin.getModule(),
                         origin.getType(), origin.getCall(), origin.getIndex());
}

bool nn::isReported(Operation *op) {
  return isa<LayerOpInterface>(op) ||
         (getOrigin(op) && !op->hasTrait<OpTrait::ConstantLike>());
}

using Kinds = SmallVector<std::pair<StringRef, ArrayRef<StringRef>>>;

template <typename... Ops>
static Kinds listKinds() {
  return {
      {Ops::getOperationName().split('.').second, Ops::getAttributeNames()}...,
      {"global_avg_pool", {}}};
}

ArrayRef<Kinds::value_type> nn::getLayerKinds() {
  static const Kinds kinds = listKinds<
#define GET_OP_LIST
#include "qopt/Dialect/NN/IR/NNOps.cpp.inc"
      >();
  return kinds;
}

StringRef nn::getKind(Operation *op) {
  if (auto layer = dyn_cast<LayerOpInterface>(op))
    return layer.getKind();
  OriginAttr origin = getOrigin(op);
  return origin && origin.getCall() ? origin.getCall().getValue()
                                    : op->getName().getStringRef();
}

StringRef nn::getLayerName(Operation *op) {
  if (OriginAttr origin = getOrigin(op))
    return origin.getName();
  if (auto named = op->getLoc()->findInstanceOf<NameLoc>())
    return named.getName();
  return getKind(op);
}

MutableArrayRef<OpOperand> nn::getDataUses(Operation *op) {
  auto layer = dyn_cast<LayerOpInterface>(op);
  return layer ? layer.getDataUses() : op->getOpOperands();
}

std::string nn::describeSource(Value value) {
  // The limit keeps a model with many such operands from taking quadratic time.
  constexpr size_t maxVisited = 256;
  SetVector<Value> values;
  values.insert(value);
  for (size_t i = 0; i < std::min(values.size(), maxVisited); ++i) {
    if (auto argument = dyn_cast<BlockArgument>(values[i]))
      return llvm::formatv("depends on input {0}", argument.getArgNumber());
    values.insert_range(values[i].getDefiningOp()->getOperands());
  }
  return llvm::formatv("is computed by '{0}'",
                       getLayerName(value.getDefiningOp()));
}

int64_t nn::detail::countMultiplyAdds(Operation *op) {
  auto weighted = dyn_cast<WeightedOpInterface>(op);
  return weighted ? getExample(op, countElements(getSizes(op->getResult(0))) *
                                       weighted.getReductionSize())
                  : 0;
}

int64_t WeightedOpInterface::getReductionSize() {
  ArrayRef<int64_t> shape = getShape(getWeight());
  if (ShapedType::isDynamicShape(shape) || llvm::is_contained(shape, 0))
    return 0;
  return llvm::product_of(shape) / llvm::product_of(getChannelBlocks());
}
