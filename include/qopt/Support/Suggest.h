//===- Suggest.h - What a misspelt name may have meant --------------------===//

#ifndef QOPT_SUPPORT_SUGGEST_H
#define QOPT_SUPPORT_SUGGEST_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::qopt {

/// "; did you mean 'a' or 'b'?" with the candidates nearest to `given`. It is
/// empty if none is near, unless `always` is set.
std::string suggest(StringRef given, ArrayRef<StringRef> candidates,
                    bool always = false);

/// "'a', 'b' or 'c'".
std::string formatChoices(ArrayRef<StringRef> choices);

/// The same for all spellings of a name: in any letter case, with '-' or '_'.
std::string normalizeChoice(StringRef name);

/// The position of the first of `choices` of which `given` is a spelling.
std::optional<size_t> findChoice(StringRef given, ArrayRef<StringRef> choices);

/// Says that `given` is no known `what`, and what would be.
std::string describeUnknown(StringRef what, StringRef given,
                            ArrayRef<StringRef> choices);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_SUGGEST_H
