//===- Document.cpp - YAML and JSON, with their lines ---------------------===//

#include "Document.h"
#include "qopt/Support/Error.h"
#include "qopt/Support/Suggest.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/YAMLParser.h"

#include <cmath>
#include <deque>

using namespace mlir;
using namespace mlir::qopt;
namespace yaml = llvm::yaml;

static constexpr unsigned maxNesting = 32;

/// LLVM's nodes can be read only once and in order, so they are copied.
class DocNode::Parser {
public:
  Parser(StringRef text, StringRef path);
  const DocNode &parse();

  std::string firstError;

private:
  std::string getPlace(SMLoc loc) const;
  const DocNode &copy(yaml::Node *from, unsigned depth);
  void copyEntries(yaml::MappingNode &from, DocNode &to, unsigned depth);

  StringRef text, path;
  llvm::SourceMgr sources;
  std::deque<DocNode> nodes;
  llvm::StringMap<const DocNode *> anchors;
};

DocNode::Parser::Parser(StringRef text, StringRef path)
    : text(text), path(path) {
  sources.setDiagHandler(
      [](const llvm::SMDiagnostic &diagnostic, void *context) {
        auto &self = *static_cast<Parser *>(context);
        if (!self.firstError.empty())
          return;
        self.firstError =
            self.getPlace(diagnostic.getLoc()) +
            "this is not YAML or JSON: " + diagnostic.getMessage().str();
        if (diagnostic.getMessage().contains("escape"))
          self.firstError += "; put a regex in single quotes";
      },
      this);
}

std::string DocNode::Parser::getPlace(SMLoc loc) const {
  if (path.empty())
    return "";
  if (!sources.FindBufferContainingLoc(loc))
    return path.str() + ": ";
  auto [line, column] = sources.getLineAndColumn(loc);
  return llvm::formatv("{0}:{1}:{2}: ", path, line, column);
}

void DocNode::Parser::copyEntries(yaml::MappingNode &from, DocNode &to,
                                  unsigned depth) {
  llvm::StringSet<> keys;
  std::vector<Entry> inherited;
  for (yaml::KeyValueNode &entry : from) {
    const DocNode &key = copy(entry.getKey(), depth);
    if (!firstError.empty())
      return;
    auto &value = const_cast<DocNode &>(copy(entry.getValue(), depth));
    if (value.isEmpty())
      value.place = key.place;
    if (key.getString() == "<<")
      llvm::append_range(inherited, value.getEntries());
    else if (keys.insert(key.text).second)
      to.entries.emplace_back(&key, &value);
    else
      key.fail("'" + key.text + "' is given twice; keep one");
    if (!firstError.empty())
      return;
  }
  for (const Entry &entry : inherited)
    if (keys.insert(entry.first->text).second)
      to.entries.push_back(entry);
}

const DocNode &DocNode::Parser::copy(yaml::Node *from, unsigned depth) {
  DocNode &to = nodes.emplace_back();
  to.firstError = &firstError;
  to.place = getPlace(from ? from->getSourceRange().Start : SMLoc());
  if (depth > maxNesting)
    to.fail("this nests more than " + Twine(maxNesting) + " levels deep");
  if (!from || !firstError.empty())
    return to;

  SmallString<64> storage;
  if (auto *alias = dyn_cast<yaml::AliasNode>(from)) {
    if (const DocNode *anchored = anchors.lookup(alias->getName()))
      return *anchored;
    to.fail("there is no anchor '" + alias->getName() +
            "'; put a regex in quotes");
  } else if (auto *scalar = dyn_cast<yaml::ScalarNode>(from)) {
    to.kind = Kind::Scalar;
    to.text = scalar->getValue(storage);
  } else if (auto *block = dyn_cast<yaml::BlockScalarNode>(from)) {
    to.kind = Kind::Scalar;
    to.text = block->getValue().trim();
  } else if (auto *map = dyn_cast<yaml::MappingNode>(from)) {
    to.kind = Kind::Map;
    copyEntries(*map, to, depth + 1);
  } else if (auto *list = dyn_cast<yaml::SequenceNode>(from)) {
    to.kind = Kind::List;
    for (yaml::Node &item : *list) {
      to.items.push_back(&copy(&item, depth + 1));
      if (!firstError.empty())
        break;
    }
  }
  if (!from->getAnchor().empty())
    anchors[from->getAnchor()] = &to;
  return to;
}

const DocNode &DocNode::Parser::parse() {
  yaml::Stream stream(text, sources, /*ShowColors=*/false);
  yaml::document_iterator document = stream.begin();
  const DocNode &root = copy(document->getRoot(), 0);
  if (firstError.empty() && ++document != stream.end())
    if (const DocNode &next = copy(document->getRoot(), 0); !next.isEmpty())
      next.fail("expected one document, but here is another");
  return root;
}

/// JSON writes a character beyond U+FFFF as two escapes, which YAML reads as
/// two invalid characters.
static std::string joinSurrogates(StringRef text) {
  std::string result;
  while (!text.empty()) {
    unsigned high = 0, low = 0;
    if (text.starts_with("\\u") && text.substr(6).starts_with("\\u") &&
        !text.substr(2, 4).getAsInteger(16, high) && high >> 10 == 0x36 &&
        !text.substr(8, 4).getAsInteger(16, low) && low >> 10 == 0x37) {
      result += llvm::formatv("\\U{0:x-8}",
                              0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
      text = text.substr(12);
    } else {
      result += text.front();
      text = text.drop_front();
    }
  }
  return result;
}

llvm::Error DocNode::parse(StringRef text, StringRef path,
                           function_ref<void(const DocNode &)> read) {
  if (text.size() > maxMebibytes << 20)
    return makeError("the text exceeds {0} MiB", maxMebibytes);
  std::string converted;
  ArrayRef<char> bytes(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) &&
      llvm::convertUTF16ToUTF8String(bytes, converted))
    text = converted;
  text.consume_front("\xEF\xBB\xBF");
  if (size_t offset = 0; !llvm::json::isUTF8(text, &offset))
    return makeError("{0}:{1}: this is not text in UTF-8; save it as that",
                     path, text.take_front(offset).count('\n') + 1);

  std::string joined = joinSurrogates(text);
  Parser parser(joined, path);
  const DocNode &root = parser.parse();
  if (parser.firstError.empty())
    read(root);
  return parser.firstError.empty() ? llvm::Error::success()
                                   : makeError("{0}", parser.firstError);
}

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
  std::optional<bool> value = yaml::parseBool(getString().lower());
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
