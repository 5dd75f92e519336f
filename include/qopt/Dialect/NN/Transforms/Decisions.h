//===- Decisions.h - Remarks about layers ---------------------------------===//
//
// Passes explain what they did to each layer through these functions, which
// emit MLIR remarks. `qopt-opt --remarks-filter=.*` prints them, and the report
// is made of nothing else.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_DIALECT_NN_TRANSFORMS_DECISIONS_H
#define QOPT_DIALECT_NN_TRANSFORMS_DECISIONS_H

#include "qopt/Dialect/NN/IR/NNOps.h"

#include "mlir/IR/Remarks.h"

namespace mlir::qopt::nn {

inline constexpr StringRef floatPrecision = "fp32";

/// What `--quant-prepare` did with a layer.
struct Quantization {
  /// The rule that chose the qconfig.
  std::string rule;
  bool isQuantized = false;
  /// Why it is not quantized, or not as its rule asks.
  std::string reason;
};

/// Where and how a layer runs.
struct Execution {
  std::optional<unsigned> delegate;
  /// The name of the recipe whose arithmetic it runs in.
  std::string precision = floatPrecision.str();
  /// Why it is on the host, or does not run as it is quantized.
  std::string reason;
  /// The layer whose kernel applies this op too; empty if there is none.
  std::string fusedInto = {};
};

/// What is known about the fate of one layer.
struct Decision {
  std::string name;
  std::string kind;
  int64_t macs = 0;
  Quantization quantization;
  Execution execution;
};

/// These say nothing about an op that is not `isReported`.
void explain(Operation *op, const Quantization &quantization);
void explain(Operation *op, const Execution &execution);

/// Adds what a remark says to the decision that `lookUp` gives for a layer's
/// name. Other remarks than the above are ignored.
void readDecision(const remark::detail::Remark &remark,
                  function_ref<Decision &(StringRef)> lookUp);

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_DECISIONS_H
