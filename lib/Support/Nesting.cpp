//===- Nesting.cpp - Keep deep text from parsers that recurse -------------===//

#include "qopt/Support/Nesting.h"

#include "qopt/Support/Error.h"

#include "mlir/Bytecode/BytecodeReader.h"

using namespace mlir;

/// `text` follows an opening quote. Weights make strings long, so this seeks.
static StringRef skipString(StringRef text) {
  while (true) {
    auto [before, after] = text.split('"');
    if ((before.size() - before.rtrim('\\').size()) % 2 == 0)
      return after;
    text = after;
  }
}

llvm::Error qopt::checkNesting(StringRef text, size_t limit) {
  std::string open;
  while (!text.empty()) {
    char c = text.front();
    text = text.drop_front();
    if (c == '"') {
      text = skipString(text);
    } else if (c == '/' && text.starts_with("/")) {
      text = text.split('\n').second;
    } else if (c == '-') {
      text.consume_front(">");
    } else if (StringRef("([{<").contains(c)) {
      open.push_back(c);
    } else if (c == '>' && StringRef(open).ends_with("<")) {
      open.pop_back();
    } else if (StringRef(")]}").contains(c)) {
      // A '<' that is still open was a comparison.
      open.resize(std::max<size_t>(StringRef(open).rtrim('<').size(), 1) - 1);
    }
    if (open.size() > limit)
      return makeError("it nests more than {0} levels deep", limit);
  }
  return llvm::Error::success();
}

llvm::Error qopt::checkModelNesting(llvm::MemoryBufferRef model) {
  constexpr size_t limit = 512;
  if (isBytecode(model))
    return llvm::Error::success();
  if (llvm::Error error = checkNesting(model.getBuffer(), limit))
    return makeError("cannot use '{0}': {1}", model.getBufferIdentifier(),
                     llvm::toString(std::move(error)));
  return llvm::Error::success();
}
