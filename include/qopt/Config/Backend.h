//===- Backend.h - What a backend can quantize ----------------------------===//

#ifndef QOPT_CONFIG_BACKEND_H
#define QOPT_CONFIG_BACKEND_H

#include "mlir/IR/Operation.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// A tree of op kinds, written from the last op backwards.
struct OpPattern {
  std::string kind;
  /// The patterns of the op's data operands; empty to accept any.
  std::vector<OpPattern> operands;

  /// Matches `op` and the ops before it, of which each must have one use.
  /// Appends them to `ops` in the order they run.
  bool match(Operation *op, SmallVectorImpl<Operation *> &ops) const;
};

/// Ops that run as one quantized op, with nothing observed between them.
struct QuantPattern {
  enum class Observation : uint8_t {
    /// The result has an observer of its own.
    Own,
    /// The result shares the input's observer, so the ops are quantized only
    /// where the input already is.
    SharedWithInput,
  };

  OpPattern ops;
  Observation observation;
};

struct Backend {
  static const Backend &getXNNPACK();

  std::string name;
  /// The first that matches wins, so a fusion stands before its parts.
  std::vector<QuantPattern> patterns;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_BACKEND_H
