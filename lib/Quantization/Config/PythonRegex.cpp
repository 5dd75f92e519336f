//===- PythonRegex.cpp - Regexes as Python writes them --------------------===//

#include "PythonRegex.h"
#include "qopt/Support/Error.h"

#include <oniguruma.h>

using namespace mlir;
using namespace mlir::qopt;

static constexpr size_t maxSize = 1024;
/// Some milliseconds. Unlimited, a pattern such as `(.*)*x` can take years.
static constexpr unsigned long maxRetries = 1'000'000;

static llvm::Error describe(int code, OnigErrorInfo *info = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  onig_error_code_to_str(text.data(), code, info);
  StringRef remedy;
  if (code == ONIGERR_TARGET_OF_REPEAT_OPERATOR_NOT_SPECIFIED)
    remedy = "; write '.*' for any text";
  if (code == ONIGERR_RETRY_LIMIT_IN_MATCH_OVER)
    return makeError("it backtracks too much; avoid a repeat within a repeat");
  return makeError("{0}{1}", reinterpret_cast<const char *>(text.data()),
                   remedy);
}

llvm::Expected<std::function<llvm::Expected<bool>(StringRef)>>
qopt::compilePythonRegex(StringRef pattern) {
  static OnigEncoding encoding = [] {
    OnigEncoding utf8 = ONIG_ENCODING_UTF8;
    onig_initialize(&utf8, 1);
    return utf8;
  }();
  if (pattern.size() > maxSize)
    return makeError("it exceeds {0} bytes", maxSize);
  OnigRegex compiled = nullptr;
  OnigErrorInfo info{};
  if (int code =
          onig_new(&compiled, pattern.bytes_begin(), pattern.bytes_end(),
                   ONIG_OPTION_NONE, encoding, ONIG_SYNTAX_PYTHON, &info))
    return describe(code, &info);

  return [regex = std::shared_ptr<OnigRegexType>(compiled, onig_free)](
             StringRef path) -> llvm::Expected<bool> {
    std::unique_ptr<OnigMatchParam, decltype(&onig_free_match_param)> limits(
        onig_new_match_param(), onig_free_match_param);
    onig_set_retry_limit_in_match_of_match_param(limits.get(), maxRetries);
    // The library wants a real address for an empty text too.
    StringRef text = path.empty() ? "" : path;
    int code = onig_match_with_param(
        regex.get(), text.bytes_begin(), text.bytes_end(), text.bytes_begin(),
        nullptr, ONIG_OPTION_CHECK_VALIDITY_OF_STRING, limits.get());
    if (code < ONIG_MISMATCH)
      return describe(code);
    return code != ONIG_MISMATCH;
  };
}
