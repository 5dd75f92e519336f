//===- SizeTable.cpp - The sizes of a plan, each once ---------------------===//

#include "SizeTable.h"

using namespace mlir;
using namespace mlir::qopt;

uint32_t SizeTable::insert(Size size) {
  AffineExpr expression = size.getExpr(context);
  if (!expression) {
    problem = "a size depends on the data, or is too large";
    return 0;
  }
  if (auto found = indices.find(expression); found != indices.end())
    return found->second;

  if (size.isStatic()) {
    table.emplace_back(size.getDim(), 0, 0, qopt_plan::Operation::Number);
  } else if (auto symbol = dyn_cast<AffineSymbolExpr>(expression)) {
    if (symbol.getPosition() >= numSymbols)
      problem = "a size uses a symbol that nn.symbols does not list";
    table.emplace_back(symbol.getPosition(), 0, 0,
                       qopt_plan::Operation::Symbol);
  } else {
    auto binary = cast<AffineBinaryOpExpr>(expression);
    AffineExprKind kind = binary.getKind();
    Size lhs(binary.getLHS()), rhs(binary.getRHS());
    uint32_t first =
        insert(kind == AffineExprKind::CeilDiv ? lhs + rhs - 1 : lhs);
    table.emplace_back(
        0, first, insert(rhs),
        kind == AffineExprKind::Add   ? qopt_plan::Operation::Add
        : kind == AffineExprKind::Mul ? qopt_plan::Operation::Multiply
        : kind == AffineExprKind::Mod ? qopt_plan::Operation::Modulo
                                      : qopt_plan::Operation::FloorDivide);
  }
  return indices[expression] = table.size() - 1;
}

std::vector<uint32_t> SizeTable::insert(ArrayRef<Size> sizes) {
  std::vector<uint32_t> result;
  for (Size size : sizes)
    result.push_back(insert(size));
  return result;
}

llvm::Expected<std::vector<qopt_plan::Size>> SizeTable::take() {
  if (problem)
    return llvm::createStringError(problem);
  return std::move(table);
}
