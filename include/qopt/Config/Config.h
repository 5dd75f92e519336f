//===- Config.h - Which qconfig each op gets ------------------------------===//

#ifndef QOPT_CONFIG_CONFIG_H
#define QOPT_CONFIG_CONFIG_H

#include "qopt/Config/QConfig.h"

#include "llvm/Support/Error.h"

#include <functional>

namespace mlir::qopt {

struct Rule {
  /// From the lowest precedence to the highest.
  enum class Level : uint8_t { Global, Type, Regex, Name, Order };

  /// The key of `level` in a file.
  static StringRef getKey(Level level);

  /// As the report shows it: "global", or "module_name: fc".
  std::string str() const;

  /// Whether both rules pick the same ops.
  bool hasSameKey(const Rule &other) const;

  Level level = Level::Global;
  /// A module path or a regex.
  std::string path;
  std::string type;
  unsigned index = 0;
  QConfig qconfig;
  /// "file:line:column: ", or nothing.
  std::string place;
  std::function<llvm::Expected<bool>(StringRef)> regex;
};

/// The rules of a model. docs/configuration.md describes their file.
class Config {
public:
  /// Takes the name of a recipe, or the path of a file.
  static llvm::Expected<Config> load(StringRef recipeOrPath);
  /// `text` is YAML or JSON; `path` is only for errors, and may be empty.
  static llvm::Expected<Config> parse(StringRef text, StringRef path);

  /// What `parse` reads back.
  std::string serialize() const;
  /// The same, always as a whole document.
  llvm::json::Value toJSON() const;

  /// Takes over all rules of `other` but the global one. One for the same ops
  /// is replaced in its place.
  void addRules(const Config &other);

  void addRule(const Rule &rule);

  /// The global one is first.
  ArrayRef<Rule> getRules() const { return rules; }

  /// The rule that decides the qconfig of `op`.
  const Rule &resolve(Operation *op) const;

  /// Fails if a rule names nothing within `root`, unless `known` has it too.
  llvm::Error checkRulesApply(Operation *root,
                              const Config *known = nullptr) const;

  /// Fails unless this config only returns ops of `prepared` to float. Takes
  /// over the order rules that it leaves out.
  llvm::Error narrow(const Config &prepared);

  /// The global qconfig under the empty key, then those of types and of names.
  std::vector<std::pair<std::string, QConfig>> flatten() const;

private:
  void read(const DocNode &root);
  const Rule *findSameKey(const Rule &rule) const;

  /// The global one is first, and the others keep the order of the file.
  std::vector<Rule> rules{1};
  /// The user's own types, which exist although this model may lack them.
  std::vector<std::string> declaredTypes;
};

/// The narrowest rule that gives `op` this `qconfig`. It also picks the other
/// calls of a module that is called more than once.
Rule makeRuleFor(Operation *op, const QConfig &qconfig);

/// Whether `rule` picks `op` itself, and not a module that holds more.
bool namesOpItself(const Rule &rule, Operation *op);

} // namespace mlir::qopt

#endif // QOPT_CONFIG_CONFIG_H
