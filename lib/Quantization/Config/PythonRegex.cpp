//===- PythonRegex.cpp - Regexes as Python writes them --------------------===//
//
// `llvm::Regex` is POSIX, without `\d`, lazy repeats or lookahead. The standard
// library's ECMAScript syntax has those, and differs from Python's in few ways.
//
//===----------------------------------------------------------------------===//

#include "PythonRegex.h"
#include "qopt/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Regex.h"

#include <regex>

using namespace mlir;
using namespace mlir::qopt;

/// The library recurses on each character of a pattern and of a text.
static constexpr size_t maxSize = 1024;

/// Python's `\w` also takes the letters of other scripts.
static constexpr llvm::StringLiteral wordClass = "\\w\u00aa-\U0010ffff";

/// Removes a repeat count, such as `{2,}`, from the front of `rest`, which
/// follows its brace. Anything else leaves the brace a plain character.
static std::string translateBrace(StringRef &rest) {
  StringRef count =
      rest.take_while([](char c) { return llvm::isDigit(c) || c == ','; });
  if (count.empty() || count.count(',') > 1 ||
      !rest.drop_front(count.size()).starts_with("}"))
    return "\\{";
  rest = rest.drop_front(count.size() + 1);
  return (Twine(count.starts_with(",") ? "{0" : "{") + count + "}").str();
}

static llvm::Expected<std::string> translateEscape(char c, bool inClass) {
  if (c == 'w')
    return inClass ? wordClass.str() : ("[" + wordClass + "]").str();
  if (c == 'W' && !inClass)
    return ("[^" + wordClass + "]").str();
  if (c == 'A' || c == 'Z' || c == 'z')
    return c == 'A' ? "^" : "$";
  if (llvm::isAlpha(c) && !StringRef("bBdDsSWfnrtvxu").contains(c))
    return makeError("'\\{0}' is not supported", c);
  return std::string{'\\', c};
}

static llvm::Expected<std::string> translate(StringRef rest) {
  if (rest.find_first_of("*+?") == 0)
    return makeError("it repeats nothing; write '.*' for any text");
  std::string result;
  bool inClass = false;
  while (!rest.empty()) {
    if (!inClass && rest.consume_front("(?P<")) {
      rest = rest.split('>').second;
      result += '(';
      continue;
    }
    if (!inClass && rest.starts_with("(?") &&
        !StringRef(":=!").contains(rest.substr(2, 1)))
      return makeError("'{0}' is not supported", rest.take_front(4));

    char c = rest.front();
    rest = rest.drop_front();
    if (c == '\\' && !rest.empty()) {
      llvm::Expected<std::string> escape =
          translateEscape(rest.front(), inClass);
      if (!escape)
        return escape;
      result += *escape;
      rest = rest.drop_front();
    } else if (c == '[' && !inClass) {
      inClass = true;
      result += rest.consume_front("^") ? "[^" : "[";
      result += rest.consume_front("]") ? "\\]" : "";
    } else if (c == '{' && !inClass) {
      result += translateBrace(rest);
    } else {
      inClass &= c != ']';
      result += c == '[' ? "\\[" : std::string(1, c);
    }
  }
  return result;
}

static std::wstring widen(StringRef text) {
  std::wstring wide;
  llvm::ConvertUTF8toWide(text, wide);
  return wide;
}

static StringRef describe(std::regex_constants::error_type code) {
  switch (code) {
  case std::regex_constants::error_paren:
    return "its parentheses do not pair up; write '\\(' for a plain one";
  case std::regex_constants::error_brack:
    return "a '[' is not closed; write '\\[' for a plain one";
  case std::regex_constants::error_range:
    return "a range of characters runs backwards";
  case std::regex_constants::error_escape:
    return "it has an incomplete escape; write '\\\\' for a backslash";
  default:
    return "check it with Python's re.compile";
  }
}

llvm::Expected<std::function<bool(StringRef)>>
qopt::compilePythonRegex(StringRef pattern) {
  if (pattern.size() > maxSize)
    return makeError("it exceeds {0} bytes", maxSize);
  // The library's reader of counts and back-references would overflow.
  if (llvm::Regex("(\\\\|\\{|\\{[0-9]*,)[0-9]{10}").match(pattern))
    return makeError("it has a count of more than 9 digits");
  auto flags = std::regex::ECMAScript;
  if (pattern.consume_front("(?i)"))
    flags |= std::regex::icase;
#ifdef __GLIBCXX__
  // Backtracking can take years on a pattern such as `(.*)*x`.
  if (!llvm::Regex("\\\\[1-9]").match(pattern))
    flags |= std::regex_constants::__polynomial;
#endif
  llvm::Expected<std::string> translated = translate(pattern);
  if (!translated)
    return translated.takeError();
  try {
    return [regex = std::wregex(widen(*translated), flags)](StringRef text) {
      return std::regex_search(widen(text).substr(0, maxSize), regex,
                               std::regex_constants::match_continuous);
    };
  } catch (const std::regex_error &error) {
    return makeError("{0}", describe(error.code()));
  }
}
