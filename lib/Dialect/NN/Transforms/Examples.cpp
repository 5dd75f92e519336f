//===- Examples.cpp - Sizes that a model takes ----------------------------===//

#include "qopt/Dialect/NN/Transforms/Examples.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/IR/IntegerSet.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

/// How far from an example, and from 0, the search goes.
static constexpr int64_t reach = 1 << 14;

static bool holds(IntegerSet conditions, unsigned index,
                  ArrayRef<int64_t> values) {
  std::optional<int64_t> value =
      Size(conditions.getConstraint(index)).evaluate(values);
  return value && (conditions.isEq(index) ? *value == 0 : *value >= 0);
}

/// Changes one of the `free` symbols, so that the conditions in `wanted` hold.
static bool search(IntegerSet conditions, ArrayRef<unsigned> wanted,
                   ArrayRef<SymbolAttr> symbols, ArrayRef<unsigned> free,
                   MutableArrayRef<int64_t> values) {
  for (unsigned symbol : llvm::reverse(free)) {
    int64_t start = values[symbol];
    for (int64_t distance = 0; distance <= reach; ++distance)
      for (int64_t value : {start + distance, start - distance}) {
        values[symbol] = value;
        if (value >= std::max<int64_t>(symbols[symbol].getMin(), 1) &&
            value <= symbols[symbol].getMax() &&
            llvm::all_of(llvm::reverse(wanted), [&](unsigned index) {
              return holds(conditions, index, values);
            }))
          return true;
      }
    values[symbol] = start;
  }
  return false;
}

void nn::fitExamples(ModuleOp module) {
  IntegerSetAttr set =
      NNDialect::ConditionsAttrHelper(module.getContext()).getAttr(module);
  if (!set)
    return;
  IntegerSet conditions = set.getValue();
  SmallVector<SymbolAttr> symbols = getSymbols(module);
  SmallVector<unsigned> fromData, met;
  SmallVector<int64_t> values;
  for (auto [index, symbol] : llvm::enumerate(symbols)) {
    values.push_back(symbol.getExample());
    if (symbol.getFromData())
      fromData.push_back(index);
  }
  for (unsigned index : llvm::seq(conditions.getNumConstraints())) {
    Size size(conditions.getConstraint(index));
    if (dependsOn(size, fromData))
      continue;
    met.push_back(index);
    if (holds(conditions, index, values))
      continue;
    auto free =
        llvm::filter_to_vector(llvm::seq<unsigned>(symbols.size()),
                               [&](unsigned s) { return dependsOn(size, s); });
    // A product of sizes may need all but one of them to be small.
    SmallVector<int64_t> small = values;
    for (unsigned symbol : free)
      small[symbol] = std::clamp<int64_t>(1, symbols[symbol].getMin(),
                                          symbols[symbol].getMax());
    if (search(conditions, met, symbols, free, values))
      continue;
    if (!search(conditions, met, symbols, free, small))
      break;
    values = small;
  }
  SmallVector<Attribute> fitted;
  for (auto [symbol, value] : llvm::zip(symbols, values))
    fitted.push_back(SymbolAttr::get(module.getContext(), symbol.getName(),
                                     symbol.getMin(), symbol.getMax(), value,
                                     symbol.getFromData()));
  if (!fitted.empty())
    NNDialect::SymbolsAttrHelper(module.getContext())
        .setAttr(module, ArrayAttr::get(module.getContext(), fitted));
}
