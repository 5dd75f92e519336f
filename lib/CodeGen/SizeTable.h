//===- SizeTable.h - The sizes of a plan, each once -----------------------===//

#ifndef QOPT_LIB_CODEGEN_SIZETABLE_H
#define QOPT_LIB_CODEGEN_SIZETABLE_H

#include "qopt/Runtime/Format/Plan_generated.h"
#include "qopt/Support/Sizes.h"

#include "llvm/Support/Error.h"

namespace mlir::qopt {

class SizeTable {
public:
  SizeTable(MLIRContext *context, size_t numSymbols)
      : context(context), numSymbols(numSymbols) {}

  /// A size that cannot be written makes `take` fail.
  uint32_t insert(Size size);
  std::vector<uint32_t> insert(ArrayRef<Size> sizes);

  llvm::Expected<std::vector<qopt_plan::Size>> take();

private:
  MLIRContext *context;
  size_t numSymbols;
  std::vector<qopt_plan::Size> table;
  DenseMap<AffineExpr, uint32_t> indices;
  const char *problem = nullptr;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_SIZETABLE_H
