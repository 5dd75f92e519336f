//===- Symbols.h - Size symbols, and what is known of them ----------------===//

#ifndef QOPT_LIB_IMPORT_RAISE_SYMBOLS_H
#define QOPT_LIB_IMPORT_RAISE_SYMBOLS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

namespace mlir::qopt {

/// The module's `nn.symbols` and `nn.conditions`, while they are being found.
/// New symbols are *drafts* until `commit`: what is required of them narrows
/// their ranges, or makes one an expression of the others.
class Symbols {
public:
  static constexpr SizeRange anySize{0, INT32_MAX};

  explicit Symbols(ModuleOp module);

  Size addDraft(const Twine &name, int64_t example);
  /// A draft that stands for whichever of two sizes is the greater, or lesser.
  Size addChoice(Size lhs, Size rhs, bool isMaximum);
  bool hasDrafts() const { return symbols.size() != numCommitted; }

  /// Drops the choices and what is from the data, and returns whether drafts
  /// have changed since the last call.
  bool endReading();
  /// Keeps the drafts that still stand for themselves, and renumbers `sizes`.
  void commit(MutableArrayRef<Sizes> sizes);
  /// Returns the number of a symbol that `nn.set_size` must set.
  unsigned addFromData(SizeRange range = anySize, int64_t example = 1);

  /// `size` in its simplest form, with what is known put in.
  Size resolve(Size size) const;
  SizeRange getRange(Size size) const;
  std::optional<int64_t> getExample(Size size) const;

  /// `size` must be 0, or else not negative.
  void require(Size size, bool isEquality);

  /// Writes the module's attributes, if anything is new.
  void record();

private:
  struct Symbol {
    std::string name;
    bool isFromData = false;
    /// For a choice: it is the first if the second is not negative.
    SmallVector<std::pair<Size, Size>, 2> cases = {};

    /// Whether it lasts beyond one reading.
    bool isLasting() const { return cases.empty() && !isFromData; }
  };

  Size add(Symbol symbol, SizeRange range, int64_t example);
  Size getSize(size_t symbol) const;
  bool narrow(Size size, bool isEquality);
  void eliminate(Size size);

  ModuleOp module;
  SmallVector<Symbol> symbols;
  SmallVector<SizeRange> ranges;
  SmallVector<int64_t> examples;
  /// What each symbol stands for.
  SmallVector<AffineExpr> values;
  SetVector<std::pair<AffineExpr, unsigned>> conditions;
  size_t numCommitted = 0;
  bool hasLearned = false, isModified = false;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_IMPORT_RAISE_SYMBOLS_H
