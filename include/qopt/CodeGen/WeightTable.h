//===- WeightTable.h - The constants of a model, each once ----------------===//

#ifndef QOPT_CODEGEN_WEIGHTTABLE_H
#define QOPT_CODEGEN_WEIGHTTABLE_H

#include "qopt/Runtime/Format/Plan_generated.h"
#include "qopt/Support/Constants.h"
#include "qopt/Support/Memory.h"

#include <deque>
#include <unordered_map>

namespace mlir::qopt {

/// The room that a constant takes in a file of weights.
inline uint64_t getPaddedSize(uint64_t size) {
  return llvm::alignTo(size + static_cast<uint64_t>(qopt_plan::Padding::Bytes),
                       64);
}

class WeightTable {
public:
  struct Entry {
    ArrayRef<char> bytes;
    uint64_t digest;
  };

  /// Each gives the index of the constant with these bytes.
  llvm::Expected<uint32_t> insert(ElementsAttr constant);
  uint32_t insert(ConstantData data);
  uint32_t insert(std::vector<char> bytes);
  template <typename T>
  uint32_t insertValues(ArrayRef<T> values) {
    const auto *start = reinterpret_cast<const char *>(values.data());
    return insert(std::vector<char>(start, start + values.size() * sizeof(T)));
  }

  /// Copies the constants to memory that has padding after each. With
  /// `borrows`, large ones stay in the MLIR context, which must then outlive
  /// the table.
  void finish(bool borrows);

  ArrayRef<Entry> getEntries() const { return entries; }

private:
  std::pair<uint32_t, bool> find(ArrayRef<char> bytes);

  std::vector<Entry> entries;
  std::unordered_multimap<uint64_t, uint32_t> byDigest;
  std::deque<ConstantData> views;
  std::deque<std::vector<char>> owned;
  /// Takes the place of those two once the table is finished.
  Memory copies;
};

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_WEIGHTTABLE_H
