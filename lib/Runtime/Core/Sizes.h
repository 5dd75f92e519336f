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
  /// Whether these are the sizes for inputs that give `other`.
  bool areFor(const std::vector<int64_t> &other) const {
    return given == other;
  }

  /// For a symbol that depends on the data. Throws unless `value` is in its
  /// range, and meets the conditions.
  void setSymbol(uint32_t symbol, int64_t value, const std::string &layer);

  /// Throws unless the inputs have exactly the shapes that these sizes give.
  void checkInputs(const QoptTensor *inputs) const;
  /// Throws unless the conditions on the inputs' sizes hold.
  void checkConditions() const;

  /// Throws if the size is negative.
  size_t operator[](uint32_t index) const;
  /// The room for a buffer of this size. A kernel may read the first place
  /// along a dimension even where that is empty.
  size_t getRoom(uint32_t index) const;
  Shape getShape(const std::vector<uint32_t> &indices) const;

  const Model &model;
  const LoadedEntry &entry;

private:
  void checkCondition(uint32_t index) const;
  std::string describeSymbols() const;

  std::vector<int64_t> given, symbols, values;
  /// The values if no symbol were 0; empty unless one depends on the data.
  std::vector<int64_t> roomyValues;
};

} // namespace qopt_runtime

#endif // QOPT_LIB_RUNTIME_CORE_SIZES_H
