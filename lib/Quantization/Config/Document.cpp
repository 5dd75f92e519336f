//===- Document.cpp - YAML and JSON, with their lines ---------------------===//

#include "Document.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/YAMLParser.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

void DocNode::fail(const Twine &message) const {
  if (firstError->empty())
    *firstError = (place + message).str();
}

StringRef DocNode::getString() const {
  if (!isScalar())
    fail(Twine("expected a single value, but found ") + (isEmpty()  ? "nothing"
                                                         : isList() ? "a list"
                                                                    : "a map"));
  return text;
}

bool DocNode::getBool() const {
  std::optional<bool> value = llvm::yaml::parseBool(getString().lower());
  if (!value)
    fail(describeUnknown("truth value", text, {"true", "false"}));
  return value.value_or(false);
}

int64_t DocNode::getInteger(int64_t min, int64_t max) const {
  int64_t value = 0;
  if (llvm::to_integer(getString().trim(), value, 10) && value >= min &&
      value <= max)
    return value;
  fail(llvm::formatv("expected a whole number from {0} to {1}, but found '{2}'",
                     min, max, text));
  return min;
}

float DocNode::getNumber() const {
  float value = 0;
  if (llvm::to_float(getString().trim(), value) && std::isfinite(value))
    return value;
  fail("expected a number, such as 0.5, but found '" + text + "'");
  return 0;
}

size_t DocNode::getChoice(StringRef what, ArrayRef<StringRef> choices) const {
  std::optional<size_t> index = findChoice(getString(), choices);
  if (!index)
    fail(describeUnknown(what, text, choices));
  return index.value_or(0);
}

std::vector<const DocNode *> DocNode::getList() const {
  if (isMap())
    fail("expected a list, but found a map");
  return isScalar() ? std::vector{this} : items;
}

std::vector<const DocNode *> DocNode::getTuple(size_t size,
                                               StringRef example) const {
  if (items.size() == size)
    return items;
  fail("expected a list like " + example);
  return {size, this};
}

ArrayRef<DocNode::Entry> DocNode::getEntries() const {
  if (isScalar() || isList())
    fail("expected a map of 'key: value' entries, but found " +
         (isList() ? "a list" : "'" + text + "'"));
  return entries;
}

void DocNode::checkKeys(ArrayRef<StringRef> allowed) const {
  for (auto [key, _] : getEntries())
    if (!llvm::is_contained(allowed, key->text))
      key->fail(describeUnknown("key", key->text, allowed));
}

void DocNode::checkVersion() const {
  const DocNode *version = find("version");
  if (version && version->getInteger(1, INT32_MAX) != 1)
    version->fail("this has format version " + version->text +
                  ", and this qopt reads version 1");
}

const DocNode *DocNode::find(StringRef key) const {
  for (auto [name, value] : entries)
    if (name->text == key)
      return value;
  return nullptr;
}

const DocNode &DocNode::require(StringRef key) const {
  if (const DocNode *value = find(key))
    return *value;
  fail("the key '" + key + "' is missing");
  return *this;
}
