//===- WeightTable.h - The constants of a model, each once ----------------===//

#ifndef QOPT_LIB_CODEGEN_WEIGHTTABLE_H
#define QOPT_LIB_CODEGEN_WEIGHTTABLE_H

#include "qopt/Runtime/Plan_generated.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "llvm/Support/Error.h"

#include <unordered_map>

namespace mlir::qopt {

/// The room that a buffer of `size` bytes takes: padded, and in whole cache
/// lines.
inline uint64_t getPaddedSize(uint64_t size) {
  return llvm::alignTo(size + static_cast<uint64_t>(qopt_plan::Padding::Bytes),
                       64);
}

class WeightTable {
public:
  /// Adds the constant, unless one with the same bytes is there already.
  llvm::Expected<qopt_plan::Buffer> insert(ElementsAttr constant);
  qopt_plan::Buffer insert(ArrayRef<char> added);

  std::vector<char> take() { return std::move(bytes); }

private:
  std::vector<char> bytes;
  std::unordered_multimap<uint64_t, qopt_plan::Buffer> byHash;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_WEIGHTTABLE_H
