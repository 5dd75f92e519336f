//===- ParseDocument.cpp - From the bytes of a file to its values ---------===//
//
// RapidJSON's stream decodes the bytes, libfyaml parses the text, and this file
// keeps its events with their places.
//
//===----------------------------------------------------------------------===//

#include "Document.h"

#include "qopt/Support/Error.h"
#include "qopt/Support/Nesting.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/YAMLParser.h"

#include <libfyaml.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/ostreamwrapper.h>

#include <deque>
#include <sstream>

using namespace mlir;
using namespace mlir::qopt;

static constexpr unsigned maxNesting = 32;
/// No config has so many brackets open, even with those in its regexes.
static constexpr size_t maxOpenBrackets = 1 << 16;

class DocNode::Parser {
public:
  Parser(StringRef text, StringRef path);
  const DocNode &parse();

  std::string firstError;

private:
  /// Goes on to the next event. False at the end of the text, and after an
  /// error.
  bool advance();
  std::string getPlace(int line, int column) const;
  /// Reads the value that begins at the current event.
  const DocNode &readValue(unsigned depth);
  /// The value that `alias` names, or null if there is none.
  const DocNode *readAlias(const DocNode &alias);
  void readEntries(DocNode &map, unsigned depth);
  std::string readScalar(const DocNode &node, fy_node_style style) const;

  StringRef source, path;
  std::unique_ptr<fy_diag, decltype(&fy_diag_destroy)> diagnostics;
  std::unique_ptr<fy_parser, decltype(&fy_parser_destroy)> parser;
  std::shared_ptr<fy_event> event;
  std::deque<DocNode> nodes;
  struct Anchor {
    const DocNode *node;
    size_t size;
  };
  llvm::StringMap<Anchor> anchors;
  /// The size of the values so far, and the part of it that aliases repeat. A
  /// value counts as its text and one separator.
  size_t totalSize = 0, repeatedSize = 0;
};

DocNode::Parser::Parser(StringRef text, StringRef path)
    : source(text), path(path),
      diagnostics(fy_diag_create(nullptr), fy_diag_destroy),
      parser(nullptr, fy_parser_destroy) {
  fy_diag_set_collect_errors(diagnostics.get(), true);
  fy_parse_cfg config{};
  // People do not indent the bracket that closes a list, nor JSON as YAML asks.
  config.flags = static_cast<fy_parse_cfg_flags>(FYPCF_QUIET | FYPCF_JSON_NONE |
                                                 FYPCF_SLOPPY_FLOW_INDENTATION);
  config.diag = diagnostics.get();
  parser.reset(fy_parser_create(&config));
  fy_parser_set_string(parser.get(), text.data(), text.size());
}

std::string DocNode::Parser::getPlace(int line, int column) const {
  return path.empty()
             ? ""
             : llvm::formatv("{0}:{1}:{2}: ", path, line, column).str();
}

bool DocNode::Parser::advance() {
  if (!firstError.empty())
    return false;
  event.reset(fy_parser_parse(parser.get()), [this](fy_event *old) {
    fy_parser_event_free(parser.get(), old);
  });
  if (event)
    return event->type != FYET_STREAM_END;

  void *first = nullptr;
  const fy_diag_error *error =
      fy_diag_errors_iterate(diagnostics.get(), &first);
  firstError = (error ? getPlace(error->line, error->column) : getPlace(1, 1)) +
               "this is not YAML or JSON";
  StringRef message = error ? error->msg : "";
  if (!message.empty())
    firstError += ": " + message.str();
  if (message.contains("escape"))
    firstError += "; put a regex in single quotes";
  return false;
}

void DocNode::Parser::readEntries(DocNode &map, unsigned depth) {
  llvm::StringSet<> keys;
  std::vector<Entry> inherited;
  while (advance() && event->type != FYET_MAPPING_END) {
    const DocNode &key = readValue(depth);
    if (!advance())
      return;
    const DocNode &value = readValue(depth);
    if (value.place.empty())
      nodes.back().place = key.place;
    if (key.getString() == "<<")
      llvm::append_range(inherited, value.getEntries());
    else if (keys.insert(key.text).second)
      map.entries.emplace_back(&key, &value);
    else
      key.fail("'" + key.text + "' is given twice; keep one");
  }
  for (const Entry &entry : inherited)
    if (keys.insert(entry.first->text).second)
      map.entries.push_back(entry);
}

static std::string getText(fy_token *token) {
  size_t size = 0;
  const char *text = token ? fy_token_get_text(token, &size) : nullptr;
  return StringRef(text, size).str();
}

std::string DocNode::Parser::readScalar(const DocNode &node,
                                        fy_node_style style) const {
  StringRef quoted;
  if (style == FYNS_SINGLE_QUOTED)
    quoted = source.slice(fy_event_start_mark(event.get())->input_pos - 1,
                          fy_event_end_mark(event.get())->input_pos + 1);
  // libfyaml 0.7 misreads two escaped quotes in a row, and LLVM does not.
  if (!quoted.contains("''''"))
    return getText(event->scalar.value);
  llvm::SourceMgr sources;
  sources.setDiagHandler([](const llvm::SMDiagnostic &, void *) {});
  llvm::yaml::Stream stream(quoted, sources);
  auto *scalar =
      dyn_cast_if_present<llvm::yaml::ScalarNode>(stream.begin()->getRoot());
  // LLVM ends a text at a character that YAML forbids.
  if (!scalar || scalar->getRawValue() != quoted) {
    node.fail("this text has a character that YAML forbids");
    return "";
  }
  SmallString<64> storage;
  return scalar->getValue(storage).str();
}

const DocNode *DocNode::Parser::readAlias(const DocNode &alias) {
  std::string name = getText(event->alias.anchor);
  auto found = anchors.find(name);
  if (found == anchors.end()) {
    alias.fail("there is no anchor '" + name + "'; put a regex in quotes");
    return nullptr;
  }
  // Aliases of aliases let a short text stand for any amount of work.
  totalSize += found->second.size;
  repeatedSize += found->second.size;
  if (repeatedSize > maxMebibytes << 20)
    alias.fail("the aliases up to here repeat more than " +
               Twine(maxMebibytes) + " MiB");
  return found->second.node;
}

const DocNode &DocNode::Parser::readValue(unsigned depth) {
  DocNode &node = nodes.emplace_back();
  node.firstError = &firstError;
  fy_node_style style = fy_event_get_node_style(event.get());
  if (const fy_mark *mark = fy_event_start_mark(event.get())) {
    // The mark is past an opening quote.
    bool isQuoted = style == FYNS_SINGLE_QUOTED || style == FYNS_DOUBLE_QUOTED;
    node.place = getPlace(mark->line + 1, mark->column + (isQuoted ? 0 : 1));
  }
  if (depth > maxNesting)
    node.fail("this nests more than " + Twine(maxNesting) + " levels deep");

  if (event->type == FYET_ALIAS) {
    const DocNode *anchored = readAlias(node);
    return anchored ? *anchored : node;
  }
  size_t sizeBefore = totalSize;
  std::string anchor = getText(fy_event_get_anchor_token(event.get()));
  if (event->type == FYET_MAPPING_START) {
    node.kind = Kind::Map;
    readEntries(node, depth + 1);
  } else if (event->type == FYET_SEQUENCE_START) {
    node.kind = Kind::List;
    while (advance() && event->type != FYET_SEQUENCE_END)
      node.items.push_back(&readValue(depth + 1));
  } else if (event->type == FYET_SCALAR) {
    node.text = readScalar(node, style);
    if (style == FYNS_LITERAL || style == FYNS_FOLDED)
      node.text = StringRef(node.text).trim().str();
    if (style == FYNS_SINGLE_QUOTED || style == FYNS_DOUBLE_QUOTED ||
        !node.text.empty())
      node.kind = Kind::Scalar;
  }
  totalSize += node.text.size() + 1;
  if (!anchor.empty())
    anchors[anchor] = {&node, totalSize - sizeBefore};
  return node;
}

const DocNode &DocNode::Parser::parse() {
  DocNode &nothing = nodes.emplace_back();
  nothing.firstError = &firstError;
  nothing.place = getPlace(1, 1);
  const DocNode *root = &nothing;
  while (advance()) {
    if (event->type != FYET_DOCUMENT_START || !advance())
      continue;
    const DocNode &document = readValue(0);
    if (root->isEmpty() && !document.isEmpty())
      root = &document;
    else if (!document.isEmpty())
      document.fail("expected one document, but here is another");
  }
  return *root;
}

/// Takes any encoding of Unicode, with or without a byte order mark.
static llvm::Expected<std::string> decode(StringRef bytes, StringRef path) {
  using namespace rapidjson;
  MemoryStream memory(bytes.data(), bytes.size());
  AutoUTFInputStream<unsigned, MemoryStream> input(memory);
  std::ostringstream text;
  OStreamWrapper output(text);
  bool isValid = true;
  while (isValid && input.Peek() != 0)
    isValid = Transcoder<AutoUTF<unsigned>, UTF8<>>::Transcode(input, output);
  std::string result = text.str();
  if (!isValid || memory.Tell() < bytes.size())
    return makeError("{0}:{1}: this is not text in UTF-8; save it as that",
                     path, llvm::count(result, '\n') + 1);
  return result;
}

llvm::Error DocNode::parse(StringRef bytes, StringRef path,
                           function_ref<void(const DocNode &)> read) {
  if (bytes.size() > maxMebibytes << 20)
    return makeError("the text exceeds {0} MiB", maxMebibytes);
  llvm::Expected<std::string> text = decode(bytes, path);
  if (!text)
    return text.takeError();
  // libfyaml reads to the end of a bracket before it gives any event for it.
  if (llvm::errorToBool(checkNesting(*text, maxOpenBrackets)))
    return makeError("{0}: this nests more than {1} levels deep", path,
                     maxNesting);
  Parser parser(*text, path);
  const DocNode &root = parser.parse();
  if (parser.firstError.empty())
    read(root);
  return parser.firstError.empty() ? llvm::Error::success()
                                   : makeError("{0}", parser.firstError);
}
