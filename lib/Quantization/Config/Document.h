//===- Document.h - YAML and JSON, with their lines -----------------------===//

#ifndef QOPT_LIB_QUANTIZATION_CONFIG_DOCUMENT_H
#define QOPT_LIB_QUANTIZATION_CONFIG_DOCUMENT_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// A value in a file. A getter that finds something else records an error with
/// the file and the line, and returns a default; so a reader needs no checks,
/// and the first error is the one that is reported.
class DocNode {
public:
  using Entry = std::pair<const DocNode *, const DocNode *>;

  static constexpr size_t maxMebibytes = 16;

  /// Parses `bytes` and calls `read` with its root. Without a `path`, errors
  /// have no place.
  static llvm::Error parse(StringRef bytes, StringRef path,
                           function_ref<void(const DocNode &)> read);

  bool isEmpty() const { return kind == Kind::Empty; }
  bool isScalar() const { return kind == Kind::Scalar; }
  bool isList() const { return kind == Kind::List; }
  bool isMap() const { return kind == Kind::Map; }

  StringRef getString() const;
  bool getBool() const;
  int64_t getInteger(int64_t min, int64_t max) const;
  float getNumber() const;
  /// The position of this scalar, a `what`, in `choices`.
  size_t getChoice(StringRef what, ArrayRef<StringRef> choices) const;
  /// A scalar counts as a list of itself.
  std::vector<const DocNode *> getList() const;
  /// Has `size` elements, even after an error.
  std::vector<const DocNode *> getTuple(size_t size, StringRef example) const;
  ArrayRef<Entry> getEntries() const;

  /// This is a map that has no other keys.
  void checkKeys(ArrayRef<StringRef> allowed) const;
  /// A `version`, if this map has one, is 1.
  void checkVersion() const;
  /// The value of `key` in this map, or null.
  const DocNode *find(StringRef key) const;
  const DocNode &require(StringRef key) const;

  /// "file:line:column: ", or nothing.
  const std::string &getPlace() const { return place; }
  void fail(const Twine &message) const;
  /// Whether any node of the document has an error.
  bool hasFailed() const { return !firstError->empty(); }

private:
  class Parser;
  enum class Kind : uint8_t { Empty, Scalar, List, Map };

  Kind kind = Kind::Empty;
  std::string text, place;
  std::vector<const DocNode *> items;
  std::vector<Entry> entries;
  std::string *firstError = nullptr;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_QUANTIZATION_CONFIG_DOCUMENT_H
