//===- Rules.h - The config and the backend of a module -------------------===//

#ifndef QOPT_LIB_QUANTIZATION_PREPARE_RULES_H
#define QOPT_LIB_QUANTIZATION_PREPARE_RULES_H

#include "qopt/Config/Backend.h"
#include "qopt/Config/Config.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/AnalysisManager.h"

namespace mlir::qopt::quant_pattern {

/// What the module's attributes say, in parsed form. The analysis outlives the
/// passes, so that errors can still give a rule's place in its file.
class Rules {
public:
  explicit Rules(Operation *op) : module(cast<ModuleOp>(op)) {}
  bool isInvalidated(const AnalysisManager::PreservedAnalyses &) const {
    return false;
  }

  /// Parses the attributes again if they have changed. Call it before any
  /// other.
  LogicalResult update();

  void record(Config newConfig, Backend newBackend);
  void recordNarrowed(Config newConfig);
  /// Puts `added` into the config, and into the narrowed one.
  void add(ArrayRef<Rule> added);
  /// Removes the rules and the digests from the module.
  void erase();

  bool exist() const { return texts[0] && texts[1]; }

  /// The rule of the fused `ops`, with the narrowed config applied.
  const Rule &resolve(ArrayRef<Operation *> ops) const;

  /// The config that gives the model as it is now.
  const Config &getEffective() const { return narrowed ? *narrowed : config; }

  Config config;
  Backend backend;

private:
  using Texts = std::array<StringAttr, 3>;
  Texts getTexts() const;

  ModuleOp module;
  std::optional<Config> narrowed;
  /// What `config`, `backend` and `narrowed` were made from.
  Texts texts;
};

/// Whether `module` has an op that quantizes or dequantizes.
bool hasQDQ(ModuleOp module);

} // namespace mlir::qopt::quant_pattern

#endif // QOPT_LIB_QUANTIZATION_PREPARE_RULES_H
