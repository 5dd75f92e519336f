//===- Recipe.h - How ops are to be quantized -----------------------------===//

#ifndef QOPT_CONFIG_RECIPE_H
#define QOPT_CONFIG_RECIPE_H

#include "qopt/Dialect/QuantPattern/IR/QuantPatternOps.h"

#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// How one kind of tensor is quantized.
struct QuantSpec {
  enum class Granularity : uint8_t { Tensor, Channel };

  quant_pattern::StorageAttr storage;
  quant_pattern::ObserverMethod observer;
  Granularity granularity;
  bool symmetric;
};

/// How one op is quantized.
struct QConfig {
  QuantSpec activation;
  QuantSpec weight;
};

/// The qconfig of an op, and the rule that chose it.
struct Resolution {
  /// Absent for an op that is to stay in float.
  std::optional<QConfig> qconfig;
  StringRef rule;
};

/// Decides the qconfig of each op.
class Recipe {
public:
  static llvm::Expected<Recipe> get(StringRef name, MLIRContext *context);

  Resolution resolve(Operation *) const { return {global, "global"}; }

private:
  explicit Recipe(std::optional<QConfig> global) : global(global) {}

  std::optional<QConfig> global;
};

} // namespace mlir::qopt

#endif // QOPT_CONFIG_RECIPE_H
