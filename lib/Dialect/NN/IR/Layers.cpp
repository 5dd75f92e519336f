//===- Layers.cpp - The origins, kinds and work of layers -----------------===//

#include "qopt/Dialect/NN/IR/NNOps.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Groups.h"
#include "qopt/Support/Verification.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

#include "qopt/Dialect/NN/IR/NNInterfaces.cpp.inc"

OriginAttr nn::getOrigin(Operation *op) {
  if (auto layer = dyn_cast<LayerOpInterface>(op))
    return layer.getOriginAttr();
  if (has<Primitive>(op))
    return op->getAttrOfType<OriginAttr>("origin");
  return op->getAttrOfType<OriginAttr>(
      NNDialect::OriginAttrHelper::getNameStr());
}

void nn::setOrigin(Operation *op, OriginAttr origin) {
  if (auto layer = dyn_cast<LayerOpInterface>(op))
    return layer.setOriginAttr(origin);
  if (has<Primitive>(op))
    return op->setAttr("origin", origin);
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
  values.insert(value = lookIntoGroup(value));
  for (size_t i = 0; i < std::min(values.size(), maxVisited); ++i) {
    if (auto argument = dyn_cast<BlockArgument>(values[i]))
      return llvm::formatv("depends on input {0}", argument.getArgNumber());
    values.insert_range(llvm::map_range(
        values[i].getDefiningOp()->getOperands(), lookIntoGroup));
  }
  return llvm::formatv("is computed by '{0}'",
                       getLayerName(value.getDefiningOp()));
}

Operation *nn::getAbsorbedClamp(Operation *op) {
  if (!isa<WeightedOpInterface>(op) && !has<AbsorbsClamp>(op))
    return nullptr;
  return getOnlyUser<ClampOpInterface>(op->getResult(0));
}

Value nn::getClampedResult(Operation *op) {
  Operation *clamp = getAbsorbedClamp(op);
  return (clamp ? clamp : op)->getResult(0);
}

int64_t nn::detail::countMACs(Operation *op) {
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
