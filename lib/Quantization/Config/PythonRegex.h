//===- PythonRegex.h - Regexes as Python writes them ----------------------===//

#ifndef QOPT_LIB_QUANTIZATION_CONFIG_PYTHONREGEX_H
#define QOPT_LIB_QUANTIZATION_CONFIG_PYTHONREGEX_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <functional>

namespace mlir::qopt {

/// Returns a test for whether `pattern` matches from the start of a text, as
/// Python's `re.match` does. The test fails where it would take too long.
llvm::Expected<std::function<llvm::Expected<bool>(StringRef)>>
compilePythonRegex(StringRef pattern);

} // namespace mlir::qopt

#endif // QOPT_LIB_QUANTIZATION_CONFIG_PYTHONREGEX_H
