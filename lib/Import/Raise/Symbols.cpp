//===- Symbols.cpp - Size symbols, and what is known of them --------------===//

#include "Symbols.h"

#include "qopt/Dialect/NN/Transforms/Examples.h"

#include "mlir/IR/IntegerSet.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::nn;

Symbols::Symbols(ModuleOp module) : module(module) {
  for (SymbolAttr symbol : getSymbols(module))
    add({symbol.getName().str(), symbol.getFromData()},
        {symbol.getMin(), symbol.getMax()}, symbol.getExample());
  numCommitted = symbols.size();
  if (IntegerSetAttr set =
          NNDialect::ConditionsAttrHelper(module.getContext()).getAttr(module))
    for (auto [expression, isEquality] : llvm::zip(
             set.getValue().getConstraints(), set.getValue().getEqFlags()))
      conditions.insert({expression, isEquality});
}

Size Symbols::getSize(size_t symbol) const {
  return Size(getAffineSymbolExpr(symbol, module->getContext()));
}

Size Symbols::add(Symbol symbol, SizeRange range, int64_t example) {
  Size size = getSize(symbols.size());
  symbols.push_back(std::move(symbol));
  ranges.push_back(range);
  examples.push_back(example);
  values.push_back(size.getExpr(nullptr));
  return size;
}

Size Symbols::addDraft(const Twine &name, int64_t example) {
  return add({name.str()}, anySize, example);
}

Size Symbols::addChoice(Size lhs, Size rhs, bool isMaximum) {
  Size lead = isMaximum ? lhs - rhs : rhs - lhs;
  auto pick = [&](int64_t x, int64_t y) {
    return isMaximum ? std::max(x, y) : std::min(x, y);
  };
  SizeRange x = getRange(lhs), y = getRange(rhs);
  return add({"", false, {{lhs, lead}, {rhs, lead * -1}}},
             {pick(x.min, y.min), pick(x.max, y.max)},
             pick(getExample(lhs).value_or(0), getExample(rhs).value_or(0)));
}

unsigned Symbols::addFromData(SizeRange range, int64_t example) {
  unsigned number = symbols.size();
  numCommitted += !hasDrafts();
  add({("size" + Twine(number)).str(), /*isFromData=*/true}, range, example);
  isModified = true;
  return number;
}

bool Symbols::endReading() {
  while (hasDrafts() && !symbols.back().isLasting()) {
    symbols.pop_back();
    ranges.pop_back();
    examples.pop_back();
    values.pop_back();
  }
  return std::exchange(hasLearned, false);
}

void Symbols::commit(MutableArrayRef<Sizes> sizes) {
  SmallVector<AffineExpr> numbers(values);
  size_t count = numCommitted;
  for (size_t i = numCommitted; i < symbols.size(); ++i) {
    if (Size(values[i]) != getSize(i))
      continue;
    numbers[i] = getSize(count).getExpr(nullptr);
    symbols[count] = symbols[i];
    examples[count] = examples[i];
    ranges[count++] = ranges[i];
  }
  for (Sizes &shape : sizes)
    for (Size &size : shape)
      size = Size(size.getExpr(module.getContext())
                      .replaceSymbols(values)
                      .replaceSymbols(numbers))
                 .normalize();
  symbols.truncate(count);
  ranges.truncate(count);
  examples.truncate(count);
  values.clear();
  for (size_t i = 0; i < count; ++i)
    values.push_back(getSize(i).getExpr(nullptr));
  numCommitted = count;
  isModified = true;
}

Size Symbols::resolve(Size size) const {
  if (size.isStatic() || !size.isKnown())
    return size;
  size = Size(size.getExpr(nullptr).replaceSymbols(values)).normalize();
  auto [min, max] = qopt::getRange(size, ranges);
  return min == max ? min : size;
}

SizeRange Symbols::getRange(Size size) const {
  return qopt::getRange(resolve(size), ranges);
}

std::optional<int64_t> Symbols::getExample(Size size) const {
  return size.evaluate(examples);
}

/// If `size` is a multiple of one draft plus a number, narrows that's range.
bool Symbols::narrow(Size size, bool isEquality) {
  size_t symbol = countSymbols(size.getExpr(nullptr)) - 1;
  std::optional<int64_t> at0 = size.evaluate(SmallVector<int64_t>(symbol + 1));
  std::optional<int64_t> at1 =
      size.evaluate(SmallVector<int64_t>(symbol + 1, 1));
  if (symbol < numCommitted || !at0 || !at1 ||
      size != getSize(symbol) * (*at1 - *at0) + *at0)
    return false;
  int64_t factor = *at1 - *at0;
  SizeRange range = ranges[symbol];
  if (factor > 0 || isEquality)
    range.min = std::max(range.min, llvm::divideCeilSigned(-*at0, factor));
  if (factor < 0 || isEquality)
    range.max = std::min(range.max, llvm::divideFloorSigned(-*at0, factor));
  if (range.min <= range.max && symbols[symbol].isLasting()) {
    ranges[symbol] = range;
    hasLearned = true;
  }
  return true;
}

/// Solves `size == 0` for the last draft that stands alone in it.
void Symbols::eliminate(Size size) {
  for (size_t i = countSymbols(size.getExpr(nullptr)); i-- > numCommitted;) {
    if (!dependsOn(size, i))
      continue;
    for (int64_t sign : {1, -1}) {
      Size value = (getSize(i) - size * sign).normalize();
      if (dependsOn(value, i))
        continue;
      for (auto [option, lead] : symbols[i].cases)
        if (resolve(option) == value)
          return require(lead, /*isEquality=*/false);
      if (!symbols[i].isLasting())
        return;
      for (AffineExpr &other : values)
        other = other.replace(getSize(i).getExpr(nullptr),
                              value.getExpr(module.getContext()));
      hasLearned = true;
      return;
    }
    if (!symbols[i].isLasting())
      return;
  }
}

void Symbols::require(Size size, bool isEquality) {
  size = resolve(size);
  if (!size.isKnown() || size == 0 || (!isEquality && getRange(size).min >= 0))
    return;
  if (!hasDrafts())
    isModified |=
        conditions.insert({size.getExpr(module.getContext()), isEquality});
  else if (!size.isStatic() && !narrow(size, isEquality) && isEquality)
    eliminate(size);
}

void Symbols::record() {
  if (!isModified || symbols.empty())
    return;
  Builder b(module);
  SmallVector<Attribute> all;
  for (auto [symbol, range, example] : llvm::zip(symbols, ranges, examples))
    all.push_back(SymbolAttr::get(
        b.getContext(), b.getStringAttr(symbol.name), range.min, range.max,
        std::clamp(example, range.min, range.max), symbol.isFromData));
  NNDialect::SymbolsAttrHelper(b.getContext())
      .setAttr(module, b.getArrayAttr(all));
  if (conditions.empty())
    return;
  NNDialect::ConditionsAttrHelper(b.getContext())
      .setAttr(
          module,
          IntegerSetAttr::get(IntegerSet::get(
              0, symbols.size(),
              llvm::to_vector(llvm::make_first_range(conditions)),
              llvm::to_vector_of<bool>(llvm::make_second_range(conditions)))));
  fitExamples(module);
}
