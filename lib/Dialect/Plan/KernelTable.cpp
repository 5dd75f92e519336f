//===- KernelTable.cpp - The kernels of a module, each of them once -------===//

#include "qopt/Dialect/Plan/KernelTable.h"

using namespace mlir;
using namespace mlir::qopt::plan;

func::FuncOp KernelTable::insert(Region &body, Location loc) {
  auto type = FunctionType::get(loc.getContext(), body.getArgumentTypes(), {});
  SmallVector<func::FuncOp> &candidates = byType[type];
  for (func::FuncOp candidate : candidates)
    if (OperationEquivalence::isRegionEquivalentTo(
            &candidate.getBody(), &body, OperationEquivalence::IgnoreLocations))
      return candidate;

  auto kernel =
      func::FuncOp::create(loc, (prefix + Twine(count++)).str(), type);
  kernel.setPrivate();
  kernel.getBody().takeBody(body);
  symbols.insert(kernel);
  return candidates.emplace_back(kernel);
}
