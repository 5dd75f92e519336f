//===- OpPattern.h - Trees of ops -----------------------------------------===//

#ifndef QOPT_CONFIG_OPPATTERN_H
#define QOPT_CONFIG_OPPATTERN_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// A tree of ops, written from the last one backwards:
/// `(relu, (batch_norm, conv[rank=4]))`. docs/backends.md has the syntax.
struct OpPattern {
  /// Gives one pattern for each combination of the alternatives in `text`.
  static llvm::Expected<std::vector<OpPattern>> parse(StringRef text);

  /// The ops of a match that ends in `last`, in the order they run; empty if
  /// there is none. Each op before the last has one use.
  SmallVector<Operation *> match(Operation *last) const;

  /// Equal patterns give equal text.
  std::string str() const;

  /// A kind, the name of an op, or a module type. "*" stands for any value.
  std::string name;
  std::vector<std::pair<std::string, std::string>> properties;
  /// Which result of the op is used.
  std::optional<unsigned> result;
  /// One for each data operand, or none to accept any.
  std::vector<OpPattern> operands;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_OPPATTERN_H
