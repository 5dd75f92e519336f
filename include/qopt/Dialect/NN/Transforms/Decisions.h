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

/// What is known about the fate of one layer.
struct Decision {
  std::string name;
  std::string kind;
  int64_t multiplyAdds = 0;

  /// The rule that chose the qconfig.
  std::string rule;
  /// Why `--quant-prepare` did not quantize it; empty if it did.
  std::string whyNotQuantized;

  std::optional<unsigned> delegate;
  bool runsInInt8 = false;
  /// Why XNNPACK does not run it, or does not run it in int8.
  std::string whyRefused;
};

/// `reason` says why the layer stays in float, and is empty if it does not.
void explainQuantization(LayerOpInterface layer, StringRef rule,
                         StringRef reason);

/// `reason` says why the layer is on the host, or why it runs in float although
/// it is quantized.
void explainPartition(LayerOpInterface layer, std::optional<unsigned> delegate,
                      bool runsInInt8, StringRef reason);

/// Adds what a remark says to the decision that `lookUp` gives for a layer's
/// name. Other remarks than the above are ignored.
void readDecision(const remark::detail::Remark &remark,
                  function_ref<Decision &(StringRef)> lookUp);

} // namespace mlir::qopt::nn

#endif // QOPT_DIALECT_NN_TRANSFORMS_DECISIONS_H
