//===- Selections.cpp - Outputs whose items a model selects ---------------===//

#include "Selections.h"

#include "qopt/Dialect/NN/IR/NNOps.h"

#include <cmath>
#include <cstring>

using namespace mlir;
using namespace mlir::qopt;

/// How far from its own place an item is looked for, which keeps the time
/// linear.
static constexpr size_t reach = 512;

std::vector<size_t> qopt::findSelectedRanks(func::FuncOp entry) {
  DenseSet<Operation *> afterLayers;
  SmallVector<unsigned> symbols;
  entry.walk([&](Operation *op) {
    if (!afterLayers.contains(op) && !isa<nn::WeightedOpInterface>(op) &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return afterLayers.contains(operand.getDefiningOp());
        }))
      return;
    afterLayers.insert(op);
    afterLayers.insert(op->getParentOp());
    if (auto set = dyn_cast<nn::SetSizeOp>(op))
      symbols.push_back(set.getSymbol());
  });

  std::vector<size_t> ranks;
  for (Type type : entry.getResultTypes()) {
    size_t &rank = ranks.emplace_back();
    for (auto [dim, size] :
         llvm::enumerate(hasKnownSizes(type) ? getSizes(type) : Sizes()))
      if (nn::dependsOn(size, symbols))
        rank = dim + 1;
  }
  return ranks;
}

static std::vector<double> readAll(const QoptTensor &tensor) {
  std::vector<double> numbers(
      llvm::product_of(ArrayRef(tensor.shape, tensor.rank)));
  readNumbers(tensor, 0, numbers);
  return numbers;
}

Array qopt::matchItems(const QoptTensor &exact, const QoptTensor &actual,
                       size_t rank) {
  Array matched = Array::copy(exact);
  llvm::fill(matched.data, 0);
  ArrayRef<int64_t> item = ArrayRef(matched.shape).drop_front(rank);
  std::vector<double> wanted = readAll(exact), given = readAll(actual);
  if (wanted.empty() || given.empty() ||
      item != ArrayRef(actual.shape, actual.rank).drop_front(rank))
    return matched;

  auto width = static_cast<size_t>(llvm::product_of(item));
  size_t count = wanted.size() / width, choices = given.size() / width,
         bytes = matched.data.size() / count;
  for (size_t i = 0; i < count; ++i) {
    size_t middle = i * choices / count, best = middle;
    double least = INFINITY;
    for (size_t j = middle - std::min(middle, reach);
         j < std::min(middle + reach, choices); ++j) {
      double distance = 0;
      for (size_t k = 0; k < width && distance < least; ++k)
        distance += std::pow(wanted[i * width + k] - given[j * width + k], 2);
      if (distance < least)
        std::tie(least, best) = std::pair(distance, j);
    }
    std::memcpy(&matched.data[i * bytes],
                static_cast<const char *>(actual.data) + best * bytes, bytes);
  }
  return matched;
}
