//===- SharedWeights.cpp - Weights that several entries read --------------===//

#include "SharedWeights.h"

#include "qopt/Dialect/QuantPattern/IR/Numerics.h"
#include "qopt/Support/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;

DenseSet<Operation *> quant_pattern::unifySharedWeights(ModuleOp module) {
  if (llvm::hasNItemsOrLess(module.getOps<func::FuncOp>(), 1))
    return {};
  // The keys point into `data`.
  std::vector<ConstantData> data;
  DenseMap<std::pair<Type, StringRef>, SmallVector<nn::WeightedOpInterface, 2>>
      readers;
  auto getConstant = [](nn::WeightedOpInterface layer) {
    return getUnrounded(layer.getWeight()).getDefiningOp<arith::ConstantOp>();
  };
  module.walk([&](nn::WeightedOpInterface layer) {
    arith::ConstantOp constant = getConstant(layer);
    auto own = constant ? llvm::expectedToOptional(
                              ConstantData::read(matchConstant(constant)))
                        : std::nullopt;
    if (own)
      readers[{constant.getType(),
               llvm::toStringRef(
                   data.emplace_back(std::move(*own)).getBytes())}]
          .push_back(layer);
  });

  DenseSet<Operation *> shared;
  for (ArrayRef<nn::WeightedOpInterface> layers :
       llvm::make_second_range(readers)) {
    if (layers.front()->getParentOfType<func::FuncOp>() ==
        layers.back()->getParentOfType<func::FuncOp>())
      continue;
    for (nn::WeightedOpInterface layer : layers) {
      getConstant(layer).setValueAttr(getConstant(layers.front()).getValue());
      shared.insert(layer);
    }
  }
  return shared;
}
