//===- Sizes.h - The sizes of a plan in one run ---------------------------===//

#ifndef QOPT_LIB_RUNTIME_CORE_SIZES_H
#define QOPT_LIB_RUNTIME_CORE_SIZES_H

#include "Model.h"

namespace qopt_runtime {

/// Sets `symbols` from the shapes of `inputs`. Throws unless the inputs have
/// the entry's number, types and ranks, and the symbols are in their ranges.
void bindSymbols(const Model &model, const LoadedEntry &entry,
                 const QoptTensor *inputs, size_t count,
                 std::vector<int64_t> &symbols);

class Sizes {
public:
  Sizes(const Model &model, const LoadedEntry &entry,
        std::vector<int64_t> symbols);

  const std::vector<int64_t> &getSymbols() const { return symbols; }

  /// Throws unless the inputs have exactly the shapes that these sizes give.
  void checkInputs(const QoptTensor *inputs) const;
  /// Throws unless the plan's conditions hold.
  void checkConditions() const;

  /// Throws if the size is negative.
  size_t operator[](uint32_t index) const;
  Shape getShape(const std::vector<uint32_t> &indices) const;

  const Model &model;
  const LoadedEntry &entry;

private:
  std::vector<int64_t> symbols, values;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_SIZES_H
