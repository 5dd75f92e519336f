//===- Symbols.cpp - The symbols that dynamic sizes are made of -----------===//

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

SmallVector<SymbolAttr> nn::getSymbols(ModuleOp module) {
  auto list = module->getAttrOfType<ArrayAttr>(
      NNDialect::SymbolsAttrHelper::getNameStr());
  return list ? llvm::to_vector(list.getAsRange<SymbolAttr>())
              : SmallVector<SymbolAttr>();
}

SmallVector<unsigned> nn::getDataSymbols(Operation *op) {
  SmallVector<unsigned> found;
  if (auto module = op->getParentOfType<ModuleOp>())
    for (auto [index, symbol] : llvm::enumerate(getSymbols(module)))
      if (symbol.getFromData())
        found.push_back(index);
  return found;
}

bool nn::dependsOn(Size size, ArrayRef<unsigned> symbols) {
  // Only a static size needs a context.
  return size.isKnown() && !size.isStatic() &&
         llvm::any_of(symbols, [&](unsigned symbol) {
           return size.getExpr(nullptr).isFunctionOfSymbol(symbol);
         });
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
